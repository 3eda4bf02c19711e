#include "mayfly/fronts/runtime/console.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <termios.h>

#include "mayfly/fronts/runtime/oci_config.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

static int send_master(const char *path, int master)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char name[32] = "";
    if (strlen(path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, strlen(path));
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof address) < 0)
        return -errno;
    ptsname_r(master, name, sizeof name);
    return send_with_fds(fd, name, strlen(name), &master, 1);
}

int console_offer(const char *socket_path, const json_t *size, struct error *error)
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    const struct winsize window = {.ws_row = (unsigned short)oci_number(size, "height"),
                                   .ws_col = (unsigned short)oci_number(size, "width")};
    struct termios modes;
    AUTO_CLOSE int master = posix_openpt(flags);
    AUTO_CLOSE int own =
        master < 0 || unlockpt(master) < 0 ? -1 : ioctl(master, TIOCGPTPEER, flags);
    if (own < 0 || tcgetattr(own, &modes) < 0)
        return fail_errno(error, "cannot make a terminal");
    cfmakeraw(&modes);
    if (tcsetattr(own, TCSANOW, &modes) < 0 || ioctl(own, TIOCSWINSZ, &window) < 0)
        return fail_errno(error, "cannot set a terminal up");
    errno = -send_master(socket_path, master);
    return errno ? fail_errno(error, "cannot use the --console-socket %s", socket_path)
                 : take_fd(&own);
}
