# Slicer extensions enable C and C++. This one compiles nothing, so the test needs no compiler.
foreach(language C CXX)
  set(CMAKE_${language}_COMPILER ${CMAKE_COMMAND})
  set(CMAKE_${language}_COMPILER_ID_RUN ON)
  set(CMAKE_${language}_COMPILER_FORCED ON)
endforeach()
