# A bundle is compiled in a scratch folder and may be moved, so symbols and assertions name their
# source as src/FILE.
include_guard(GLOBAL)
add_compile_options("$<$<CONFIG:Debug>:-ffile-prefix-map=${CMAKE_SOURCE_DIR}=src>")
