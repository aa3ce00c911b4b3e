# Lowest first. A folder includes only those before it, which scripts/lint checks.
set(layers base render device control measure store logs slurm boinc view experiment tune study govern monitor doctor report demo)

set(terminal_layers top)
set(networked_layers remote collect)
set(serving_layers serve)
set(building_layers manual)

set(frame cli/command.c cli/describe.c cli/program.c)

set(sources "")
foreach(layer IN LISTS layers)
  file(GLOB found CONFIGURE_DEPENDS ${layer}/*.c)
  list(APPEND sources ${found})
endforeach()
add_library(core STATIC ${sources})
target_include_directories(core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(core PUBLIC PkgConfig::GLIB PkgConfig::JANSSON PkgConfig::SMARTCOLS
                                  PkgConfig::SQLITE Threads::Threads ${CMAKE_DL_LIBS} m)

file(GLOB commands CONFIGURE_DEPENDS cli/*.c)
add_executable(gpugauge ${commands})
target_link_libraries(gpugauge PRIVATE core)
target_compile_definitions(core PUBLIC GPUGAUGE_VERSION="${PROJECT_VERSION}")
set_target_properties(gpugauge PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS gpugauge RUNTIME DESTINATION bin)

# It runs as root, so it loads no library that it does not use.
add_executable(gpugauge-guardian cli/guardian/main.c)
target_link_libraries(gpugauge-guardian PRIVATE core)
target_link_options(gpugauge-guardian PRIVATE  -Wl,--as-needed)
set_target_properties(gpugauge-guardian PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS gpugauge-guardian RUNTIME DESTINATION libexec/gpugauge)
install(PROGRAMS ${PROJECT_SOURCE_DIR}/packaging/slurm-epilog DESTINATION libexec/gpugauge)
install(FILES ${PROJECT_SOURCE_DIR}/examples/nodeinfo.rules DESTINATION share/gpugauge)
configure_file(${PROJECT_SOURCE_DIR}/packaging/gpugauge-govern.service.in gpugauge-govern.service)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gpugauge-govern.service DESTINATION lib/systemd/system)

# A program of its own, so that a compute node needs no ncurses.
if(NCURSES_FOUND)
  file(GLOB sources CONFIGURE_DEPENDS ${terminal_layers}/*.c)
  add_library(top STATIC ${sources})
  target_link_libraries(top PUBLIC core PkgConfig::NCURSES)

  add_executable(gpugauge-top cli/top/main.c ${frame})
  target_link_libraries(gpugauge-top PRIVATE top)
  target_link_options(gpugauge-top PRIVATE -Wl,--as-needed)
  set_target_properties(gpugauge-top PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  install(TARGETS gpugauge-top RUNTIME DESTINATION libexec/gpugauge)
endif()

# It pulls in TLS, so it is a program of its own, which gpugauge executes.
if(COLLECT_FOUND)
  set(sources "")
  foreach(layer IN LISTS networked_layers)
    file(GLOB found CONFIGURE_DEPENDS ${layer}/*.c)
    list(APPEND sources ${found})
  endforeach()
  add_library(collect STATIC ${sources})
  target_link_libraries(collect PUBLIC core PkgConfig::COLLECT)

  file(GLOB commands CONFIGURE_DEPENDS cli/collect/*.c)
  add_executable(gpugauge-collect ${commands} ${frame})
  target_link_libraries(gpugauge-collect PRIVATE collect)
  set_target_properties(gpugauge-collect PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  install(TARGETS gpugauge-collect RUNTIME DESTINATION libexec/gpugauge COMPONENT network)
endif()

# libmicrohttpd pulls in TLS too.
if(MICROHTTPD_FOUND)
  file(GLOB sources CONFIGURE_DEPENDS ${serving_layers}/*.c cli/serve/*.c)
  add_executable(gpugauge-serve ${sources} ${frame})
  target_link_libraries(gpugauge-serve PRIVATE core PkgConfig::MICROHTTPD)
  target_link_options(gpugauge-serve PRIVATE -Wl,--as-needed)
  set_target_properties(gpugauge-serve PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  install(TARGETS gpugauge-serve RUNTIME DESTINATION libexec/gpugauge COMPONENT network)
  configure_file(${PROJECT_SOURCE_DIR}/packaging/gpugauge-serve.service.in gpugauge-serve.service
                 @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gpugauge-serve.service DESTINATION lib/systemd/system
          COMPONENT network)
  install(FILES ${PROJECT_SOURCE_DIR}/packaging/gpugauge-alerts.yml DESTINATION share/gpugauge
          COMPONENT network)
endif()

# The manual pages and the completion scripts come from the built programs' own tables.
file(GLOB sources CONFIGURE_DEPENDS ${building_layers}/*.c)
add_executable(gpugauge-manual ${sources} cli/manual/main.c)
target_link_libraries(gpugauge-manual PRIVATE core)
set_target_properties(gpugauge-manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(described "")
foreach(program gpugauge gpugauge-top gpugauge-collect gpugauge-serve)
  if(TARGET ${program})
    list(APPEND described ${program})
  endif()
endforeach()
set(share ${PROJECT_BINARY_DIR}/share)
add_custom_command(OUTPUT ${share}/man/man1/gpugauge.1
                   COMMAND ${CMAKE_COMMAND} -E remove_directory ${share}
                   COMMAND gpugauge-manual $<TARGET_FILE:gpugauge> ${PROJECT_SOURCE_DIR} ${share}
                   DEPENDS gpugauge-manual ${described} VERBATIM)
add_custom_target(manual ALL DEPENDS ${share}/man/man1/gpugauge.1)
install(DIRECTORY ${share} DESTINATION . PATTERN zsh EXCLUDE)
# Debian's zsh has a folder of its own for what packages bring.
set(zsh_folder site-functions)
if(CMAKE_INSTALL_PREFIX STREQUAL "/usr" AND EXISTS /etc/debian_version)
  set(zsh_folder vendor-completions)
endif()
install(FILES ${share}/zsh/site-functions/_gpugauge DESTINATION share/zsh/${zsh_folder})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/gpugauge)
foreach(page README.md ARCHITECTURE.md CHANGELOG.md LICENSE)
  install(FILES ${PROJECT_SOURCE_DIR}/${page} DESTINATION share/doc/gpugauge)
endforeach()
