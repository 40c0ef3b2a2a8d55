/* The legacy PCI interface of QEMU's virtio 9P device, polled, with one request at a time. */
#include "file.h"

#define SLOT 4 /* the PCI slot that scripts/run assigns */
#define DEVICE_ID 0x10091af4
#define PORTS 0x6000
#define QUEUE_SIZE 128
#define SPIN_NS 200000

enum {
	PCI_ID = 0x00,
	PCI_COMMAND = 0x04,
	PCI_BAR0 = 0x10
};
enum {
	PCI_IO = 1,
	PCI_BUS_MASTER = 4,
	PCI_NO_INTERRUPT = 0x400
};
enum {
	QUEUE_PAGE = PORTS + 8,
	QUEUE_NOTIFY = PORTS + 16,
	STATUS = PORTS + 18
};
enum {
	ACKNOWLEDGE = 1,
	DRIVER = 2,
	DRIVER_OK = 4
};
enum {
	CHAINED = 1,
	DEVICE_WRITES = 2,
	NO_INTERRUPT = 1
};

struct descriptor {
	uint64_t address;
	uint32_t length;
	uint16_t flags, next;
};

/* Every request starts at descriptor 0, so the available ring stays zero. */
static struct {
	struct descriptor descriptors[QUEUE_SIZE];
	uint16_t available_flags, available_index, available[QUEUE_SIZE];
	char padding[PAGE_SIZE - QUEUE_SIZE * (sizeof(struct descriptor) + 2) - 4];
	uint16_t used_flags, used_index;
	uint64_t used[QUEUE_SIZE + 1];
} queue __attribute__((aligned(PAGE_SIZE)));

bool virtio_init(void)
{
	if (pci_read(SLOT, PCI_ID) != DEVICE_ID)
		return false;
	pci_write(SLOT, PCI_BAR0, PORTS);
	pci_write(SLOT, PCI_COMMAND, PCI_IO | PCI_BUS_MASTER | PCI_NO_INTERRUPT);
	io_write8(STATUS, 0);
	io_write8(STATUS, ACKNOWLEDGE | DRIVER);
	queue.available_flags = NO_INTERRUPT;
	io_write32(QUEUE_PAGE, virt_to_phys(&queue) / PAGE_SIZE);
	io_write8(STATUS, ACKNOWLEDGE | DRIVER | DRIVER_OK);
	return true;
}

/* Spins between sleeps: under -icount a sleep takes no real time, so QEMU could not reply. */
void virtio_send_request(const void *request, size_t request_size, void *reply, size_t reply_size)
{
	uint16_t index = queue.available_index + 1;
	uint64_t spin_deadline = get_deadline(SPIN_NS);

	queue.descriptors[0] = (struct descriptor){virt_to_phys(request), request_size, CHAINED, 1};
	queue.descriptors[1] =
		(struct descriptor){virt_to_phys(reply), reply_size, DEVICE_WRITES, 0};
	STORE_RELEASE(queue.available_index, index);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	io_write16(QUEUE_NOTIFY, 0);
	while (LOAD_ACQUIRE(queue.used_index) != index) {
		if (machine_read_clock() > spin_deadline) {
			sleep_until(get_deadline(SPIN_NS));
			spin_deadline = get_deadline(SPIN_NS / 10);
		}
	}
}
