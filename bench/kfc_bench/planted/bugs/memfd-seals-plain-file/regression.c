#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void)
{
	int memory = memfd_create("sealed", MFD_ALLOW_SEALING);
	int shared = open("/dev/shm/plain", O_RDWR | O_CREAT, 0600), disk = open("/var/tmp/plain", O_RDWR | O_CREAT, 0600);

	assert(fcntl(memory, F_ADD_SEALS, F_SEAL_GROW) == 0 && fcntl(memory, F_GET_SEALS) == F_SEAL_GROW);
	assert(ftruncate(memory, 1) == -1 && errno == EPERM);
	assert(fcntl(shared, F_GET_SEALS) == F_SEAL_SEAL);
	assert(fcntl(shared, F_ADD_SEALS, F_SEAL_GROW) == -1 && errno == EPERM);
	assert(fcntl(disk, F_GET_SEALS) == -1 && errno == EINVAL);
	assert(fcntl(disk, F_ADD_SEALS, F_SEAL_GROW) == -1 && errno == EINVAL);
	return 0;
}
