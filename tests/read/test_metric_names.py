"""Every metric name that is looked up must be one that ncu knows."""

import re
import subprocess

import pytest

from cutlt_ncu.hardware.signals import LEGACY_METRIC_NAMES, SIGNALS, SUPPORTING_LABELS
from cutlt_ncu.read import identity, signals

CHIPS = ("tu102", "ga100", "ga102", "ad102", "gh100", "gb100", "gb202")
# Signals for hardware that only some of those chips have.
CHIPS_BY_SIGNAL = {
    "tma_loads": {"gh100", "gb100", "gb202"},
    "tma_stores": {"gh100", "gb100", "gb202"},
    "async_copies": set(CHIPS) - {"tu102"},
    "stall_gmma": {"gh100"},
    **{f"sysmem{kind}_sectors": set(CHIPS) - {"gb100", "gb202"} for kind in ("", "_read", "_write")},
    "stall_imc_miss": {"tu102", "ga100", "ga102", "ad102", "gh100"},
}
LEGACY_SUPPORTING_KEYS = {f"sm__inst_executed_avg_per_{basis}_cycle" for basis in ("active", "elapsed")}
LEGACY_KEYS = {*LEGACY_METRIC_NAMES.values(), *LEGACY_SUPPORTING_KEYS}


def query_metric_names(ncu, *options):
    listing = subprocess.check_output([ncu, *options], text=True)
    return set(re.findall(r"^[a-z]\w*_[\w.]+", listing, re.MULTILINE))


@pytest.fixture(scope="module")
def lookup_keys():
    keys = {*signals.list_lookup_keys(), *identity.KEYS, identity.GPU_NAME_KEY, *SUPPORTING_LABELS.values()}
    return {key for key in keys - LEGACY_KEYS if key.partition(".")[0] not in SIGNALS}


@pytest.fixture(scope="module")
def counters(ncu, lookup_keys):
    """By chip: the full names, with every suffix, of the hardware metrics that are looked up."""
    base_names = {key.partition(".")[0] for key in lookup_keys}
    names_by_chip, expanded, names = {}, set(), set()
    for chip in CHIPS:
        bases = query_metric_names(ncu, "--query-metrics", "--chips", chip) & base_names
        if new := bases - expanded:  # suffixes are slow to list, and the same on every chip
            names |= query_metric_names(
                ncu, "--query-metrics-mode", "suffix", "--chips", chip, "--metrics", ",".join(new)
            )
        expanded |= bases
        names_by_chip[chip] = {name for name in names if name.partition(".")[0] in bases}
    return names_by_chip


@pytest.fixture(scope="module")
def sections(samples):
    directory = samples["sobelDouble"].parents[3] / "sections"
    return "".join(path.read_text() for path in directory.glob("*.section"))


@pytest.fixture(scope="module")
def software_metrics(ncu, sections, samples, export_report):
    """Metrics that ncu computes in software, on any chip. Device attributes come from a report."""
    kinds = ("launch", "source", "warpsampling", "stats")
    listed = {
        name
        for kind in kinds
        for name in query_metric_names(ncu, "--query-metrics-collection", kind, "--chips", "gh100")
    }
    listed |= set(re.findall(r"device__\w+", export_report(samples["sobelDouble"], "raw").read_text()))
    return listed | set(re.findall(r'Name: "((?:derived|sass|launch|memory|sm__maximum)_\w+)"', sections))


def test_every_name_exists_on_some_chip(lookup_keys, counters, software_metrics):
    unknown = lookup_keys - software_metrics.union(*counters.values())
    assert not unknown


@pytest.mark.parametrize("chip", CHIPS)
def test_every_signal_has_a_name_on_every_chip(counters, software_metrics, chip):
    known = counters[chip] | software_metrics
    missing = {signal for signal, spec in SIGNALS.items() if spec.names and not known & set(spec.names)}
    assert missing <= {signal for signal, chips in CHIPS_BY_SIGNAL.items() if chip not in chips}


def test_each_label_belongs_to_its_signal_in_the_section_files(sections):
    names_by_label = {}
    for label, name in re.findall(r'Label: "([^"]+)"\s+Name: "([^"]+)"', sections):
        names_by_label.setdefault(label.lower(), set()).add(name)
    for signal, spec in SIGNALS.items():
        if spec.labels:
            assert names_by_label[spec.labels[0].lower()] & set(spec.names), signal
    for label, name in SUPPORTING_LABELS.items():
        assert name in names_by_label[label.lower()]


def test_legacy_names_exist_in_a_legacy_report(corpus):
    import ncu_report

    report = ncu_report.load_report(str(corpus / "jhiems+PMKID_Brute-Force/profile.nsight-cuprof-report"))
    assert not LEGACY_KEYS - set(report.range_by_idx(0).action_by_idx(0).metric_names())
