// Asks a Phonet socket for its address while no device has one.
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <linux/sockios.h>
#include <linux/phonet.h>

int main(void)
{
	unsigned short handle = 0;

	ioctl(socket(AF_PHONET, SOCK_DGRAM, 0), SIOCPNGETOBJECT, &handle);
	return 0;
}
