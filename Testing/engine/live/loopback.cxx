// OpenIGTLink's example servers listen on every interface. Linked with this file they listen on the loopback address
// alone, on a port that the system chooses, and print that port.
#include <arpa/inet.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

extern "C" int bind(int socket, const sockaddr*, socklen_t) noexcept {
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  int status = syscall(SYS_bind, socket, &address, size);
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  printf("%d\n", ntohs(address.sin_port));
  fflush(stdout);
  return status;
}
