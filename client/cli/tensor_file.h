// Tensor files by name: choosing the format, mapping the elements, and naming the file in errors.

#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>

#include "client/cli/mapped_file.h"
#include "tensorwire/tensor.h"

namespace tensorwire::cli {

enum class FileFormat { kNpy, kSafetensors };

// The format that a name's extension stands for, in any letter case.
std::optional<FileFormat> FormatOfName(const std::string& name);

// A tensor in a file. It is mapped, not loaded, unless it is big-endian and has to be converted.
class InputFile {
 public:
  // `name` is a path, or "PATH.safetensors:KEY". Both parts may have colons of their own.
  static absl::StatusOr<InputFile> Open(const std::string& name);

  // Valid as long as this object, wherever it is moved.
  const TensorView& view() const { return view_; }

 private:
  using Storage = std::variant<MappedFile, Tensor>;

  InputFile(Storage storage, TensorView view)
      : storage_(std::move(storage)), view_(std::move(view)) {}

  static absl::StatusOr<InputFile> Read(const std::string& path,
                                        const std::optional<std::string>& key);

  Storage storage_;
  TensorView view_;
};

// Room for a program's results in files, which are changed only by Commit.
class OutputFiles {
 public:
  // `paths` is one file for each result, or one .safetensors file for all of them.
  static absl::StatusOr<OutputFiles> Create(const std::vector<std::string>& paths,
                                            std::span<const TensorType> results);

  // One for each result. Valid until Seal.
  const std::vector<MutableTensorView>& views() const { return views_; }

  // As in PendingFile: both are called, in this order.
  absl::Status Seal();
  absl::Status Commit();

 private:
  struct File {
    std::string path;
    std::unique_ptr<PendingFile> pending;
  };

  OutputFiles() = default;

  absl::Status Add(const std::string& path, std::span<const TensorType> results);

  std::vector<File> files_;
  std::vector<MutableTensorView> views_;
};

}  // namespace tensorwire::cli
