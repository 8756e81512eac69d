# cmake -DROOT=dir -DFILES=a;b -DOUTPUT=file.cc -P Embed.cmake
# Writes the definition of DeviceHeaders(), declared in kernels/cuda/embedded.h.

set(entries "")
foreach(path IN LISTS FILES)
  file(READ ${ROOT}/${path} text)
  string(APPEND entries "    {\"${path}\", R\"embedded(${text})embedded\"},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"kernels/cuda/embedded.h\"

std::span<const tensorwire::cuda::EmbeddedFile> tensorwire::cuda::DeviceHeaders() {
  static constexpr EmbeddedFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
