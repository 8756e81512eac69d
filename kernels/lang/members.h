// The methods and attributes of NumPy's arrays that programs have. Each is another way to spell a
// call of a function, with the object as its first argument.

#pragma once

#include <string>
#include <string_view>

namespace tensorwire::lang {

struct Member {
  enum class Form {
    kAttribute,    // x.T
    kMethod,       // x.sum(axis=0)
    kTupleMethod,  // x.reshape(2, 3), whose arguments make up one tuple
  };

  std::string_view name;
  std::string_view function;
  Form form = Form::kMethod;
};

// Null if there is none.
const Member* FindMember(std::string_view name);

// The message for a name that FindMember does not know.
std::string UnknownMember(std::string_view name);

}  // namespace tensorwire::lang
