add_custom_target(all_tests)

add_subdirectory(support)
add_subdirectory(ops)
add_subdirectory(cli)
