"""Turning gyre on and off, its parameters, and its messages."""

from runner.case import Case, Outcome
from runner.expect import native, never, no_report, prints, ran, reports, require
from runner.suite import SCENARIOS

# Sites have these in their parameter files, so none may go.
PARAMETERS = """priority verbose report native share_launch stream_order max_blocks copy_engines progress_thread
algorithm driver protocol topology_file p2p mapping_budget scratch_size host_scratch_size pinned_limit btl
verbs_devices verbs_service_level verbs_traffic_class verbs_gid_index verbs_gpudirect_distance reproducible check
warn_after timeout idle_release summary timeline prometheus rules network_threshold verbs_ack_timeout graphs
map_small nonblocking_share p2p_level messages patch hooks eager_wait stream_eager_size"""

BAD_VALUES = {
    "algorithm": ("spiral", r"direct.*ring.*tree"),
    "driver": ("quick", r"stepped.*fused"),
    "btl": ("tcp", r"verbs.*pml"),
    "scratch_size": ("lots", r"bytes|K, M|number"),
    "max_blocks": ("-3", r"\b0\b|negative"),
    "rules": ("allreduce:1M-64K:ring", r"'from' below 'to'"),
}

# As users type them, and as ompi_info shows them.
SPELLINGS = {
    "protocol": ("LL128", "ll128"),
    "algorithm": ("NVLS", "nvls"),
    "p2p_level": ("NVLink", "nvlink"),
    "nonblocking_share": ("50%", "50%"),
    "scratch_size": ("48MiB", "48MiB"),
}

# What each makes of an allreduce of 256 KiB.
RULES = {
    "range": ({"rules": "bcast:0-:tree,allreduce:0-256K:tree,allreduce:256K-1M:ring"}, "ring"),
    "first-wins": ({"rules": "allreduce:1K-:tree,allreduce:0-:ring"}, "tree"),
    "overridden": ({"rules": "allreduce:0-:tree", "algorithm": "ring"}, "ring"),
}

ONE_SUM = f"{SCENARIOS} one_sum"
HOST_ONLY = f"{SCENARIOS} host_only"
INFO = "ompi_info --param coll gyre --level 9 --parsable"


def counts_one_sum(outcome: Outcome) -> None:
    require(len(reports(outcome)) == 2, "there is not one report for each rank")
    for report in reports(outcome):
        rows = [row for row in report["calls"] if row["path"] == "native"]
        right = {"collective": "allreduce", "path": "native", "algorithm": "direct", "count": 1, "bytes": 256 << 10}
        require(rows == [right], f"a rank reports {rows}")


CASES = [
    Case(
        "parameters/ompi-info",
        INFO,
        ranks=0,
        driver=False,
        expect=[prints(rf"^mca:coll:gyre:param:coll_gyre_{name}:help:.{{15}}") for name in PARAMETERS.split()],
    ),
    Case(
        "parameters/spellings",
        INFO,
        ranks=0,
        gyre={name: typed for name, (typed, _) in SPELLINGS.items()},
        expect=[prints(f":coll_gyre_{name}:value:{shown}$") for name, (_, shown) in SPELLINGS.items()],
    ),
    Case(
        "parameters/decimal-comma",
        HOST_ONLY,
        ranks=1,
        wrapper="""sh -c 'localedef -i de_DE -f ISO-8859-1 {tmp}/de && LOCPATH={tmp} LC_ALL=de exec "$@"' sh""",
        gyre={"warn_after": 90.5},
        needs="ls /usr/share/i18n/locales/de_DE",
        expect=[ran(path="passed"), prints("cannot be", times=0)],
    ),
    Case("parameters/report", ONE_SUM, ranks=2, expect=[counts_one_sum]),
    Case(
        "parameters/verbose",
        f"{ONE_SUM} one_rank_on_the_host",
        ranks=2,
        gyre={"verbose": 1},
        talks=True,
        expect=[
            prints(r"(?i)^gyre \[rank 0 on \S+\]: .*allreduce.*native"),
            prints(r"(?i)^gyre \[rank 1 .*staged.*host"),
        ],
    ),
    Case(
        "parameters/native-off",
        ONE_SUM,
        ranks=2,
        gyre={"native": 0},
        expect=[ran(2, path="staged"), never(path="native")],
    ),
    *(
        Case(f"parameters/rules-{name}", ONE_SUM, ranks=2, gyre=gyre, expect=[ran(2, algorithm=algorithm)])
        for name, (gyre, algorithm) in RULES.items()
    ),
    Case("parameters/listed", ONE_SUM, ranks=2, mca={"coll": "gyre,basic,libnbc,self"}, expect=[native("allreduce")]),
    Case(
        "parameters/alone",
        HOST_ONLY,
        ranks=2,
        mca={"coll": "gyre"},
        fails=True,
        talks=True,
        expect=[prints(r"gyre,basic,libnbc,self")],
    ),
    Case("parameters/excluded", HOST_ONLY, ranks=2, mca={"coll": "^gyre"}, gyre={"verbose": 2}, expect=[no_report]),
    Case(
        "parameters/negative-priority",
        HOST_ONLY,
        ranks=2,
        gyre={"priority": -1, "verbose": 1},
        talks=True,
        expect=[prints(r"(?i)allreduce", times=0)],
    ),
    Case(
        "parameters/missing-topology-file",
        ONE_SUM,
        ranks=2,
        gyre={"topology_file": "{tmp}/absent.xml"},
        talks=True,
        expect=[prints(r"^gyre \[.*absent\.xml")],
    ),
    Case(
        "parameters/bad-value-is-replaced",
        INFO,
        ranks=0,
        gyre={"priority": "hi\x1b[2Jgh"},
        talks=True,
        expect=[prints(r"cannot be 'hi\?\[2Jgh'"), prints(r"^mca:coll:gyre:param:coll_gyre_priority:value:110$")],
    ),
    *(
        Case(
            f"parameters/bad-{name}",
            INFO,
            ranks=0,
            gyre={name: value},
            talks=True,
            expect=[
                prints(rf"(?s)\A(?:(?!^mca:).)*{value}"),
                prints(rf"(?s)\A(?:(?!^mca:).)*(?:{valid})"),
            ],
        )
        for name, (value, valid) in BAD_VALUES.items()
    ),
]
