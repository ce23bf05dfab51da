// Binds a Phonet socket to an address that ends after its family.
#include <sys/socket.h>

int main(void)
{
	struct sockaddr address = { .sa_family = AF_PHONET };

	bind(socket(AF_PHONET, SOCK_DGRAM, 0), &address, sizeof(address.sa_family));
	return 0;
}
