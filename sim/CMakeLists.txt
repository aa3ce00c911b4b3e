# Python and other monitors load the library, and they carry no sanitizer's runtime.
file(GLOB model CONFIGURE_DEPENDS model/*.c)
add_library(sim_model STATIC ${model})
set_target_properties(sim_model PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_compile_options(sim_model PRIVATE -fno-sanitize=all)
target_include_directories(sim_model PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(sim_model PUBLIC Threads::Threads m)

file(GLOB nvml CONFIGURE_DEPENDS nvml/*.c)
function(add_driver folder version cuda)
  string(REGEX MATCH "^[0-9]+" major ${version})
  set(target sim_driver_${major})
  add_library(${target} MODULE ${nvml})
  target_compile_definitions(${target} PRIVATE DRIVER=${major} DRIVER_VERSION="${version}"
                                               CUDA_VERSION=${cuda})
  # Callers find the exported functions by name, so no header declares them.
  target_compile_options(${target} PRIVATE -fno-sanitize=all -Wno-missing-prototypes)
  target_link_options(${target} PRIVATE -fno-sanitize=all -Wl,--no-undefined
                                        -Wl,-soname,libnvidia-ml.so.1)
  target_link_libraries(${target} PRIVATE sim_model)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
                        C_VISIBILITY_PRESET hidden
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
endfunction()
add_driver(. 580.65.06 13000)
add_driver(driver-535.54 535.54.03 12020)
add_driver(driver-470 470.57.02 11040)
add_driver(driver-418 418.87.01 10010)

file(GLOB cli CONFIGURE_DEPENDS cli/*.c script/*.c)
list(FILTER cli EXCLUDE REGEX "/main\\.c$")
add_library(sim_cli STATIC ${cli})
target_link_libraries(sim_cli PUBLIC sim_model core)
add_executable(gpugauge-sim cli/main.c)
target_link_libraries(gpugauge-sim PRIVATE sim_cli)

# For 'gpugauge demo'. The loader does not look there, so no other program can take it for a driver.
install(TARGETS gpugauge-sim sim_driver_580 DESTINATION libexec/gpugauge/sim)
