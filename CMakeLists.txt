cmake_minimum_required(VERSION 3.16.3...3.31)

project(USVolumeRegistration)

# The extensions index also wants EXTENSION_HOMEPAGE, EXTENSION_ICONURL and EXTENSION_SCREENSHOTURLS.
# The pictures for them are in Resources/.
set(EXTENSION_CATEGORY "Registration")
set(EXTENSION_CONTRIBUTORS "The USVolumeRegistration developers")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_DESCRIPTION "Keeps a CT fused with 3D ultrasound when the probe moves, by rigid registration of the ultrasound volumes. Research software, not a medical device.")
set(EXTENSION_STATUS "Development")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(USVolumeRegistration)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
