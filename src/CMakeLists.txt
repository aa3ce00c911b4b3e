# Lowest first. A folder includes only those before it, which scripts/lint checks.
set(layers base render device control measure store logs view experiment monitor doctor report)

set(sources "")
foreach(layer IN LISTS layers)
  file(GLOB found CONFIGURE_DEPENDS ${layer}/*.c)
  list(APPEND sources ${found})
endforeach()
add_library(core STATIC ${sources})
target_include_directories(core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(core PUBLIC PkgConfig::GLIB PkgConfig::JANSSON PkgConfig::SMARTCOLS
                                  Threads::Threads ${CMAKE_DL_LIBS} m)

file(GLOB commands CONFIGURE_DEPENDS cli/*.c)
add_executable(gpugauge ${commands})
target_link_libraries(gpugauge PRIVATE core)
target_compile_definitions(gpugauge PRIVATE GPUGAUGE_VERSION="${PROJECT_VERSION}")
set_target_properties(gpugauge PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS gpugauge RUNTIME DESTINATION bin)
