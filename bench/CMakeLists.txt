add_executable(bare-loop bare_loop.c)
target_link_libraries(bare-loop PRIVATE core)

add_executable(store-writer store_writer.c)
target_link_libraries(store-writer PRIVATE core)

add_executable(tune-replay tune.c tune_corpus.c)
target_link_libraries(tune-replay PRIVATE core)

add_executable(govern-replay govern.c)
target_link_libraries(govern-replay PRIVATE commands)

if(TARGET collect)
  add_executable(nsys-reader nsys_reader.c)
  target_link_libraries(nsys-reader PRIVATE collect)
endif()
