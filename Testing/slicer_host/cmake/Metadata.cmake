file(WRITE ${CMAKE_BINARY_DIR}/metadata.json "{
  \"category\": \"${EXTENSION_CATEGORY}\",
  \"contributors\": \"${EXTENSION_CONTRIBUTORS}\",
  \"depends\": \"${EXTENSION_DEPENDS}\",
  \"description\": \"${EXTENSION_DESCRIPTION}\",
  \"status\": \"${EXTENSION_STATUS}\"
}")
