// Tensor files by name: choosing the format, mapping the elements, and naming the file in errors.

#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/cli/formats/mapped_file.h"
#include "client/cli/formats/stored_tensor.h"

namespace tensorwire::cli {

enum class FileFormat { kNpy, kNpz, kSafetensors };

// The format that a name's extension stands for, in any letter case.
std::optional<FileFormat> FormatOfName(const std::string& name);

// A tensor in a file. It is mapped, and not loaded, unless it has to be extracted or decoded.
class InputFile {
 public:
  // `name` is a path, or "PATH:KEY" for one tensor of a .npz or safetensors file. Both parts may
  // have colons of their own. `raw_dtype` is as in ParseNpy.
  static absl::StatusOr<InputFile> Open(const std::string& name,
                                        std::optional<DType> raw_dtype = {});

  // Valid as long as this object, wherever it is moved.
  const TensorView& view() const { return view_; }

  // For after the elements have been used. See MappedFile.
  absl::Status CheckUnchanged() const;

  // Fails if `path` is the file of some of `inputs` and holds other tensors too. Writing to it may
  // look like an update of those inputs, but would drop the others.
  static absl::Status CheckReplaceable(const std::string& path, std::span<const InputFile> inputs);

 private:
  InputFile(MappedFile file, std::optional<std::string> key)
      : file_(std::move(file)), key_(std::move(key)) {}

  absl::Status Read(std::optional<DType> raw_dtype);
  absl::StatusOr<StoredTensor> Find(std::optional<DType> raw_dtype);

  MappedFile file_;
  std::optional<std::string> key_;
  std::size_t tensors_in_file_ = 1;
  std::optional<Tensor> loaded_;  // Has the elements, if they cannot be used where they are.
  TensorView view_{DType::kBool, nullptr, {0}};
};

// Room for a program's results in files, which are changed only by Commit.
class OutputFiles {
 public:
  // `paths` is one file for each result, or one .safetensors file for all of them. They may be
  // the files of `inputs`, as far as InputFile::CheckReplaceable allows.
  static absl::StatusOr<OutputFiles> Create(const std::vector<std::string>& paths,
                                            std::span<const TensorType> results,
                                            std::span<const InputFile> inputs = {});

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
