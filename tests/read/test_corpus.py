import csv

from cutlt_ncu.errors import InputError
from cutlt_ncu.read import load_profile

LOG_CAUSES = ("saved the report to", "permission", "were profiled", "truncated")


def test_every_file_returns_launches_or_names_the_cause(corpus):
    failures = {}
    with (corpus / "files.tsv").open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    for row in rows:
        try:
            launches = load_profile([corpus / row["path"]]).launches
        except InputError as error:
            if row["form"] != "log-only" or not any(cause in str(error) for cause in LOG_CAUSES):
                failures[row["path"]] = str(error)
            continue
        count = sum(launch.summary_of or 1 for launch in launches)
        if row["form"] == "log-only" or row["launches"] not in ("", str(count)):
            failures[row["path"]] = count
        elif row["gpu"] not in ("", launches[0].gpu):
            failures[row["path"]] = launches[0].gpu
    assert rows and not failures


def test_nvtx_ranges_in_every_format(corpus, export_report):
    report = corpus / "panjd123+cutlass/report80.ncu-rep"
    for path in (
        report,
        *(
            export_report(report, export_format)
            for export_format in ("details", "details-csv", "raw", "raw-csv")
        ),
    ):
        assert load_profile([path]).launches[0].nvtx == ("Fused-GEMM",)
