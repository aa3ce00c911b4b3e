# The real programs, on a virtual clock. docs/developing.md describes them.
add_library(virtual OBJECT descriptors.c hooks.c job.c machine.c meter.c page_fetcher.c scheduler.c)
target_link_libraries(virtual PUBLIC sim_cli)
foreach(name clock_now_s close eventfd eventfd_read eventfd_write g_cond_broadcast g_cond_signal
             g_cond_wait g_cond_wait_until g_mutex_lock g_mutex_unlock guardian_start poll ppoll
             pthread_create pthread_detach pthread_join recvmsg sampler_start sendmsg signalfd
             socketpair)
  target_link_options(virtual PUBLIC -Wl,--wrap=${name})
endforeach()

function(add_virtual name main library)
  if(TARGET ${library})
    add_executable(virtual-${name} ${PROJECT_SOURCE_DIR}/src/${main})
    target_link_libraries(virtual-${name} PRIVATE virtual ${library})
    # GLib and the simulated driver take their clock from the program.
    set_target_properties(virtual-${name} PROPERTIES ENABLE_EXPORTS ON)
  endif()
endfunction()
add_virtual(gpugauge main.c commands)
add_virtual(top commands/top/main.c top)
add_virtual(serve commands/serve/main.c serve)
