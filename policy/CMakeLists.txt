add_library(policy INTERFACE)
target_link_libraries(policy INTERFACE base)
