#ifndef OS_SYS_DIRENT_H
#define OS_SYS_DIRENT_H

struct dirent {
	char d_name[256];
};

typedef struct {
	int descriptor;
	struct dirent entry;
} DIR;

#endif
