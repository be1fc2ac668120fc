import gc
import sys

import pytest
from support.programs import failure, kernel

import gridlift

OUTLINE = "builtin.module(gpu-kernel-outlining)"
INNER = """gpu.launch blocks(%a, %b, %c) in (%d = %n, %e = %n, %f = %n)
    threads(%g, %h, %i) in (%j = %n, %k = %n, %l = %n) { gpu.terminator }"""
GLOBAL = 'memref.global "private" @g : memref<index> = dense<0>'
WRITE = "%g = memref.get_global @g : memref<index> memref.store %tx, %g[] : memref<index>"
READ = "%h = memref.get_global @g : memref<index> %v = memref.load %h[] : memref<index>"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (kernel("%n: index", INNER), "gpu.launch inside device code"),
        (f"%n = arith.constant 1 : index {INNER}", "not inside a function"),
        (kernel("", "", block=(0, 1, 1)), "block size 0"),
        (kernel("", "", extra="module(@run)"), "not a gpu.module"),
        (
            kernel(
                "",
                "func.call @host(%tx) : (index) -> ()",
                top=f"func.func @host(%n: index) {{ {INNER} return }}",
            ),
            "calls @host, which launches a kernel",
        ),
        (
            kernel("", WRITE, top=f"{GLOBAL} func.func @host() {{ {READ} return }}"),
            "mutable global @g",
        ),
        (
            kernel("", READ, top=f"{GLOBAL} func.func @host(%tx: index) {{ {WRITE} return }}"),
            "mutable global @g",
        ),
    ],
)
def test_refuses_and_leaves_the_module_as_it_was(text, message):
    module = gridlift.parse(text)
    error = failure(module.apply, OUTLINE)
    assert message in error.message
    assert error.place is not None
    assert str(module) == str(gridlift.parse(text))


@pytest.mark.parametrize(
    "text",
    [
        kernel("", READ, top=f"{GLOBAL} func.func @host() {{ {READ} return }}"),
        kernel(
            "",
            "func.call @f(%tx) : (index) -> ()",
            top=f"{GLOBAL} func.func private @f(%tx: index) {{ {WRITE} return }}",
        ),
    ],
)
def test_copies_a_global_that_the_two_sides_do_not_share(text):
    module = gridlift.parse(text)
    module.apply(OUTLINE)
    assert str(module).count("memref.global") == 2


def test_puts_the_data_layout_on_new_modules():
    layout = "#dlti.dl_spec<index = 32 : i32>"
    module = gridlift.parse(kernel("", ""))
    module.apply(f"builtin.module(gpu-kernel-outlining{{data-layout-str='{layout}'}})")
    assert f"gpu.module @run_kernel attributes {{dlti.dl_spec = {layout}}}" in str(module)


def test_refuses_text_after_the_data_layout():
    passes = "builtin.module(gpu-kernel-outlining{data-layout-str='#dlti.dl_spec<>, index = 32'})"
    assert "the end of the data layout" in failure(gridlift.parse("").apply, passes).message


def test_shows_the_calls_that_lead_to_a_launch():
    top = f"""func.func @host(%n: index) {{ {INNER} return }}
        func.func @between(%n: index) {{ call @host(%n) : (index) -> () return }}"""
    module = gridlift.parse(kernel("", "func.call @between(%tx) : (index) -> ()", top=top))
    lines = [note.place.text for note in failure(module.apply, OUTLINE).notes]
    assert ["call @host" in lines[0], "call @between" in lines[1]] == [True, True]


def calls_made(text):
    """The work of a whole run, counted in calls of Python and C functions."""
    events = []
    gc.collect()  # What an earlier run left interned would save this one work.
    sys.setprofile(lambda *event: events.append(None))
    try:
        module = gridlift.parse(text)
        module.apply(OUTLINE)
        module.text()
    finally:
        sys.setprofile(None)
    return len(events)


@pytest.mark.parametrize(
    "program",
    [
        lambda n: "func.func @f(%n: index) {\n" + f"{INNER}\n" * n + "return }",
        lambda n: (
            "func.func @f(%n: index) {\n"
            + f"{INNER} {{module = @m, function = @k}}\n" * n
            + "return }"
        ),
        lambda n: "".join(f"func.func @f{i}(%n: index) {{ {INNER} return }}\n" for i in range(n)),
    ],
    ids=["one function", "one name", "many functions"],
)
def test_work_is_linear_in_the_launches(program):
    # The first run pays for all that is set up on first use. None is short enough to be read in
    # the general way.
    _, few, more, most = (calls_made(program(count)) for count in (200, 50, 100, 200))
    assert most - more <= 2.2 * (more - few)
