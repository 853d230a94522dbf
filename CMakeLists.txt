# Builds libmillpond with cargo, and installs it with its headers, millpond.pc and a CMake package.
cmake_minimum_required(VERSION 3.20)

file(STRINGS Cargo.toml version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(millpond VERSION ${version} LANGUAGES C)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(WIN32)
  message(FATAL_ERROR "On Windows, build with: cargo build --release -p millpond-ffi")
endif()

find_program(MILLPOND_CARGO cargo HINTS ENV CARGO_HOME "$ENV{HOME}/.cargo" PATH_SUFFIXES bin REQUIRED)
set(MILLPOND_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")

set(built "${MILLPOND_CARGO_TARGET_DIR}/release")
set(staged "${PROJECT_BINARY_DIR}/lib")
set(link_name "libmillpond${CMAKE_SHARED_LIBRARY_SUFFIX}")
if(APPLE)
  set(soname libmillpond.1.dylib)
  set(system_libraries "")
  set(make_archive ${CMAKE_COMMAND} -E copy "${built}/libmillpond.a" "${staged}")
else()
  set(soname libmillpond.so.1)
  set(system_libraries -lpthread -ldl -lm)
  set(make_archive sh "${PROJECT_SOURCE_DIR}/pool-ffi/cmake/seal-archive.sh"
      "${CMAKE_LINKER}" "${CMAKE_OBJCOPY}" "${CMAKE_AR}" "${built}/libmillpond.a" "${staged}")
endif()

# Cargo knows what is out of date, so it is always asked.
file(MAKE_DIRECTORY "${staged}")
add_custom_target(millpond-cargo
  COMMAND "${MILLPOND_CARGO}" build --release --package millpond-ffi
          --target-dir "${MILLPOND_CARGO_TARGET_DIR}"
  BYPRODUCTS "${built}/${link_name}" "${built}/libmillpond.a"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)
add_custom_command(OUTPUT "${staged}/${soname}" "${staged}/libmillpond.a"
  COMMAND ${CMAKE_COMMAND} -E copy "${built}/${link_name}" "${staged}/${soname}"
  COMMAND ${CMAKE_COMMAND} -E create_symlink ${soname} "${staged}/${link_name}"
  COMMAND ${make_archive}
  DEPENDS millpond-cargo "${built}/${link_name}" "${built}/libmillpond.a"
  VERBATIM)
add_custom_target(millpond-libraries ALL DEPENDS "${staged}/${soname}" "${staged}/libmillpond.a")

# The same two targets that the package defines, for add_subdirectory and FetchContent.
set(millpond_include_dir "${PROJECT_SOURCE_DIR}/include")
set(millpond_library_dir "${staged}")
configure_file(pool-ffi/cmake/millpond-targets.cmake.in millpond-targets.cmake @ONLY)
include("${PROJECT_BINARY_DIR}/millpond-targets.cmake")
foreach(target millpond::millpond millpond::millpond_static)
  set_target_properties(${target} PROPERTIES IMPORTED_GLOBAL TRUE)
  add_dependencies(${target} millpond-libraries)
endforeach()

# Both descriptions find their files relative to themselves, so an install can be moved.
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/millpond")
configure_package_config_file(pool-ffi/cmake/millpond-config.cmake.in millpond-config.cmake
  INSTALL_DESTINATION "${package_dir}" PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(millpond-config-version.cmake COMPATIBILITY SameMajorVersion)
file(RELATIVE_PATH include_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(JOIN system_libraries " " system_flags)
configure_file(pool-ffi/cmake/millpond.pc.in millpond.pc @ONLY)

install(DIRECTORY include/ TYPE INCLUDE)
install(PROGRAMS "${staged}/${soname}" TYPE LIB)
install(FILES "${staged}/${link_name}" "${staged}/libmillpond.a" TYPE LIB)
install(FILES "${PROJECT_BINARY_DIR}/millpond.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
install(FILES "${PROJECT_BINARY_DIR}/millpond-config.cmake"
              "${PROJECT_BINARY_DIR}/millpond-config-version.cmake"
              "${PROJECT_BINARY_DIR}/millpond-targets.cmake"
        DESTINATION "${package_dir}")
install(FILES LICENSE TYPE DOC)
