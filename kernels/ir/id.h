#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace tensorwire::ir {

// A list that only its own kind of id can index. An id is an empty `enum class`, so that ids of
// different lists cannot be mixed up with each other or with numbers.
template <class Id, class T>
class IdVector {
 public:
  IdVector() = default;
  explicit IdVector(std::size_t size) : items_(size) {}

  Id Add(T item) {
    items_.push_back(std::move(item));
    return static_cast<Id>(items_.size() - 1);
  }
  void reserve(std::size_t size) { items_.reserve(size); }
  void RemoveLast(std::size_t count = 1) { items_.erase(items_.end() - count, items_.end()); }

  decltype(auto) operator[](Id id) { return items_[static_cast<std::size_t>(id)]; }
  decltype(auto) operator[](Id id) const { return items_[static_cast<std::size_t>(id)]; }

  std::size_t size() const { return items_.size(); }
  Id next_id() const { return static_cast<Id>(items_.size()); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  std::vector<T> items_;
};

// The id that is `count` places later.
template <class Id>
constexpr Id Advance(Id id, std::size_t count) {
  return static_cast<Id>(static_cast<std::size_t>(id) + count);
}

}  // namespace tensorwire::ir
