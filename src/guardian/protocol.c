#include "guardian/protocol.h"

#include "base/sysfile.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum { LARGEST_MESSAGE = 65536 };

typedef union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
} Enclosure;

int protocol_listen(char name[16])
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t length = sizeof address;
    if (fd >= 0 &&
        (bind(fd, (struct sockaddr *)&address, sizeof(sa_family_t)) != 0 || listen(fd, 16) != 0 ||
         getsockname(fd, (struct sockaddr *)&address, &length) != 0))
        sysfile_close(&fd);
    g_strlcpy(name, address.sun_path + 1, 16);
    return fd;
}

int protocol_connect(const char *name)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_strlcpy(address.sun_path + 1, name, 16);
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, length) != 0)
        sysfile_close(&fd);
    return fd;
}

bool protocol_peer(int socket, struct ucred *peer)
{
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){sizeof *peer}) == 0;
}

/* It does not wait, so a peer that never reads cannot hold up a restore. */
bool protocol_send(int socket, json_t *message, int fd)
{
    g_autofree char *text = json_dumps(message, JSON_COMPACT);
    json_decref(message);
    if (!text)
        return false;
    struct msghdr packet = {.msg_iov = &(struct iovec){text, strlen(text)}, .msg_iovlen = 1};
    Enclosure enclosure = {.room = {0}};
    if (fd >= 0) {
        enclosure.header.cmsg_len = CMSG_LEN(sizeof fd);
        enclosure.header.cmsg_level = SOL_SOCKET;
        enclosure.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&enclosure.header), &fd, sizeof fd);
        packet.msg_control = &enclosure;
        packet.msg_controllen = sizeof enclosure;
    }
    return sendmsg(socket, &packet, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

json_t *protocol_receive(int socket, int *fd)
{
    g_autofree char *text = g_malloc(LARGEST_MESSAGE);
    Enclosure enclosure = {.room = {0}};
    struct msghdr packet = {.msg_iov = &(struct iovec){text, LARGEST_MESSAGE},
                            .msg_iovlen = 1,
                            .msg_control = fd ? &enclosure : NULL,
                            .msg_controllen = fd ? sizeof enclosure : 0};
    ssize_t length = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_CMSG_CLOEXEC));
    if (fd && length > 0 && enclosure.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(&enclosure.header), sizeof *fd);
    g_autoptr(json_t) message =
        length > 0 && !(packet.msg_flags & MSG_TRUNC) ? json_loadb(text, length, 0, NULL) : NULL;
    return json_is_object(message) ? g_steal_pointer(&message) : NULL;
}
