#pragma once

#include <cstddef>
#include <list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace tensorwire::engine {

// Keeps the most recently used values. `Value` is a shared pointer, so that an evicted one lives on
// with whoever still uses it. Not thread-safe.
template <class Value>
class LruCache {
 public:
  explicit LruCache(std::size_t capacity) : capacity_(capacity) {}

  // Null if there is none.
  Value Find(std::string_view key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  // Returns the value that it displaced, if any, for the caller to destroy outside its lock.
  [[nodiscard]] Value Insert(std::string key, Value value) {
    Value displaced;
    if (const auto found = index_.find(key); found != index_.end()) {
      displaced = Erase(found->second);
    } else if (entries_.size() == capacity_) {
      displaced = Erase(std::prev(entries_.end()));
    }
    entries_.emplace_front(std::move(key), std::move(value));
    index_.emplace(entries_.front().first, entries_.begin());
    return displaced;
  }

 private:
  using Entries = std::list<std::pair<std::string, Value>>;

  Value Erase(typename Entries::iterator entry) {
    Value value = std::move(entry->second);
    index_.erase(entry->first);
    entries_.erase(entry);
    return value;
  }

  const std::size_t capacity_;
  Entries entries_;  // Newest first.
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace tensorwire::engine
