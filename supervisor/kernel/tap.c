#include "supervisor/kernel/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include <linux/if_tun.h>
#include <linux/pkt_cls.h>
#include <linux/rtnetlink.h>
#include <linux/tc_act/tc_mirred.h>

#include "base/cleanup.h"
#include "netd/kernel/netlink.h"
#include "supervisor/kernel/devices.h"

enum {
    LEFTOVER_POLL_US = 10000,
    LEFTOVER_POLLS_MAX = 200
};

static struct result make_tap(int host, const char *name, uid_t owner, struct net_device *tap,
                              struct error *err)
{
    struct ifreq wanted = {.ifr_flags = (short)(IFF_TAP | IFF_NO_PI | IFF_TUN_EXCL)};
    AUTO_CLOSE int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);

    span_to_string(span_of(name), wanted.ifr_name, sizeof wanted.ifr_name);
    /* One with no owner would be anybody's to open. */
    if (fd < 0 || ioctl(fd, TUNSETIFF, &wanted) < 0 || ioctl(fd, TUNSETOWNER, owner) < 0 ||
        !device_read(host, name, tap) ||
        result_failed(device_set_role(host, tap->index, DEVICE_FOR_VMM)) ||
        ioctl(fd, TUNSETPERSIST, 1) < 0)
        return error_errno(err, "cannot make the TAP device %s, which takes root", name);
    return RESULT_OK;
}

static struct tcmsg *begin(union netlink_request *request, uint16_t type, int index)
{
    struct tcmsg *message = netlink_begin(
        request, type, type == RTM_DELQDISC ? 0 : NLM_F_CREATE | NLM_F_EXCL, sizeof *message);

    *message = (struct tcmsg){
        .tcm_ifindex = index, .tcm_handle = TC_H_MAJ(TC_H_INGRESS), .tcm_parent = TC_H_INGRESS};
    return message;
}

static struct result add_filter(int host, int from, int to)
{
    struct tc_u32_sel everything = {.flags = TC_U32_TERMINAL};
    struct tc_mirred redirection = {
        .action = TC_ACT_STOLEN, .eaction = TCA_EGRESS_REDIR, .ifindex = (uint32_t)to};
    union netlink_request request;
    struct nlmsghdr *header = &request.header;
    struct nlattr *nests[4];

    *begin(&request, RTM_NEWTFILTER, from) =
        (struct tcmsg){.tcm_ifindex = from,
                       .tcm_parent = TC_H_MAJ(TC_H_INGRESS),
                       .tcm_info = TC_H_MAKE(1 << 16, htons(ETH_P_ALL))};
    mnl_attr_put_strz(header, TCA_KIND, "u32");
    nests[0] = mnl_attr_nest_start(header, TCA_OPTIONS);
    mnl_attr_put(header, TCA_U32_SEL, sizeof everything, &everything);
    nests[1] = mnl_attr_nest_start(header, TCA_U32_ACT);
    nests[2] = mnl_attr_nest_start(header, 1);
    mnl_attr_put_strz(header, TCA_ACT_KIND, "mirred");
    nests[3] = mnl_attr_nest_start(header, TCA_ACT_OPTIONS);
    mnl_attr_put(header, TCA_MIRRED_PARMS, sizeof redirection, &redirection);
    for (size_t i = COUNT_OF(nests); i--;)
        mnl_attr_nest_end(header, nests[i]);
    return netlink_send(host, netlink_bytes(&request));
}

/* The device is down meanwhile, so no frame finds it without a filter. */
static struct result redirect(int host, int from, int to)
{
    union netlink_request request;

    TRY(device_set_state(host, from, DEVICE_DOWN));
    TRY(device_keep_quiet(host, from));
    begin(&request, RTM_DELQDISC, from);
    if (result_failed(netlink_send(host, netlink_bytes(&request))) && errno != EINVAL &&
        errno != ENOENT)
        return RESULT_FAILED;
    begin(&request, RTM_NEWQDISC, from);
    mnl_attr_put_strz(&request.header, TCA_KIND, "ingress");
    TRY(netlink_send(host, netlink_bytes(&request)));
    TRY(add_filter(host, from, to));
    return device_set_state(host, from, DEVICE_UP);
}

struct result tap_connect(int host, int gate, const char *name, uid_t owner, struct error *err)
{
    char partner[IF_NAMESIZE];
    struct net_device tap;
    struct net_device veth;
    bool is_new = !device_read(host, name, &tap);

    if (is_new)
        TRY(make_tap(host, name, owner, &tap, err));
    else if (!tap.is_ours)
        return error_usage(err,
                           "there is a device %s already; keyweir makes the TAP device itself, so "
                           "give another name",
                           name);
    snprintf(partner, sizeof partner, "kw-%d", tap.index);
    for (int i = 0; device_read(host, partner, &veth); i++) {
        if (i == LEFTOVER_POLLS_MAX)
            return error_usage(err, "another keyweir gates %s already; stop that one first", name);
        usleep(LEFTOVER_POLL_US);
    }

    struct result connected = device_add_veth(gate, host, partner, err);

    if (!result_failed(connected) && (!device_read(host, partner, &veth) ||
                                      result_failed(redirect(host, veth.index, tap.index)) ||
                                      result_failed(redirect(host, tap.index, veth.index))))
        connected = error_errno(err,
                                "cannot connect %s to the gate, which needs the kernel's "
                                "sch_ingress, cls_u32 and act_mirred",
                                name);
    if (result_failed(connected) && is_new)
        device_remove(host, name);
    return connected;
}
