from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from cutlt_ncu.hardware.signals import HOTSPOTS
from cutlt_ncu.model import Location
from tests.synthetic import METRICS_BY_CAUSE, analyze_launches, build_launch, render_analysis

markup_text = st.lists(
    st.sampled_from(
        ["`", "```", "\n\n# ", "|", "\\", "\x1b[2J", "\u202e", "<img src=x>", "](x)", "**", "é" * 400, "EVIL"]
    )
).map(lambda parts: "EVIL" + "".join(parts) + "EVIL")


def build_launch_with_text(text, index=0):
    hotspots = dict.fromkeys(HOTSPOTS, Location(text, 1, text))
    fields = {
        "hotspots": hotspots,
        "gpu": text,
        "nvtx": (text,),
        "line_samples": ((Location(text, 1, text), 1.0),),
    }
    flaws = METRICS_BY_CAUSE["occupancy"] | {"stall_long_scoreboard": 9, "stall_barrier": 9}
    return build_launch(f"{index}{text}", index, f"{index}{text}", fields=fields, **flaws)


@given(markup_text, st.sampled_from([1, 3, 60]))
def test_external_text_stays_in_code_spans_and_within_the_size_limit(text, count):
    result = analyze_launches(*(build_launch_with_text(text, index) for index in range(count)))
    for page in [render_analysis(result, "markdown")]:
        assert len(page.encode()) <= (3000 if count == 1 else 8000)
        assert all(character.isprintable() or character == "\n" for character in page)
        tokens = [
            child for token in MarkdownIt().enable("table").parse(page) for child in token.children or [token]
        ]
        assert {token.type for token in tokens if "EVIL" in token.content} == {"code_inline"}


def test_answer_comes_first():
    page = render_analysis(analyze_launches(build_launch(**METRICS_BY_CAUSE["bank_conflicts"])), "markdown")
    assert "bank conflicts, estimated speedup" in page.splitlines()[0]
    assert "```cuda" in page
    assert "-lineinfo" in page


def test_warning_precedes_the_answer():
    debug = build_launch(opcodes={"MOV": 60, "LD.E": 3, "IADD3": 20})
    for result in (analyze_launches(debug), analyze_launches(debug, build_launch("other", 1))):
        assert "-G" in render_analysis(result, "markdown").splitlines()[0]


def test_partial_file_names_the_command_for_missing_metrics():
    assert "ncu --set full" in render_analysis(analyze_launches(build_launch(opcodes={})), "markdown")
    assert "ncu --set full" not in render_analysis(analyze_launches(build_launch()), "markdown")


def test_many_kernels_get_a_table_and_all_removes_the_limit():
    result = analyze_launches(
        *(
            build_launch(f"k{index}_", index, **METRICS_BY_CAUSE["fp64"], duration=1e6 + index)
            for index in range(100)
        )
    )
    page, show_all = render_analysis(result, "markdown"), render_analysis(result, "markdown", show_all=True)
    assert page.index("`k99_`") < page.index("`k98_`") < page.index("##")
    assert "`k0_`" not in page
    assert show_all.count("\n## ") == 100


def test_advice_follows_the_language():
    result = analyze_launches(build_launch(**METRICS_BY_CAUSE["atomics"]))
    for language, word in (
        ("triton", "tl.atomic_add"),
        ("cutile", "ct.atomic_add"),
        ("library", "segmented"),
    ):
        kernels = (replace(result.kernels[0], language=language),)
        assert word in render_analysis(replace(result, kernels=kernels), "markdown")


def test_tensor_core_kernel_is_not_told_to_tile_in_registers():
    flawed = METRICS_BY_CAUSE["low_reuse"] | {"opcodes": {"HMMA.16816": 1e7, "LDSM.16": 6e7}}
    assert "accumulator fragments" in render_analysis(analyze_launches(build_launch(**flawed)), "markdown")
