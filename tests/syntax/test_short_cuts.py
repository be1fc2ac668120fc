"""The reader's recipes, the verifier's likenesses and the printer's templates change nothing."""

import random
import re
from pathlib import Path

import pytest
from support.kernels import RandomKernel
from support.mutation import mutate

import gridlift
from gridlift.ir import verifier
from gridlift.ir.likeness import likeness_of
from gridlift.ir.limits import bulk_work
from gridlift.ir.location import Source
from gridlift.syntax import elements_parser, printer
from gridlift.syntax.parser import Parser
from gridlift.syntax.reader import Reader

ROOT = Path(__file__).parents[2]
SAMPLES = sorted([*ROOT.glob("tests/dialects/*.mlir"), *ROOT.glob("examples/*.mlir")])


def quick(text):
    with bulk_work:
        module = Reader(Source("test.mlir", text), True).verified_file()
    return module, [
        printer.print_ir(module, generic=generic, is_verified=True) for generic in (False, True)
    ]


def general(text):
    """No op is read by a recipe, and no two ops count as alike."""
    with pytest.MonkeyPatch.context() as patch, bulk_work:
        for user in (verifier, printer):
            patch.setattr(user, "likeness_of", lambda op, known: likeness_of(op, {}))
        patch.setattr(verifier._Verifier, "_remember", lambda *arguments: None)
        module = Parser(Source("test.mlir", text), True).file()
        verifier.verify(module)
        return module, [printer.print_ir(module, generic=generic) for generic in (False, True)]


def outcome(way, text):
    try:
        module, texts = way(text)
    except gridlift.Error as error:
        return str(error)
    blocks = [block for op in module.walk() for region in op.regions for block in region.blocks]
    holders = [*module.walk(), *(value for block in blocks for value in block.arguments)]
    return texts, [(it.location.place, it.location.attribute) for it in holders]


def repeated(text, dice):
    """Three copies of a program under new names, of which the last is there to be damaged."""
    names = r"(?<=%)[a-z]\w*|(?<=@)[a-z]\w*|(?<=\^)\w+"
    aliases = "".join(f"|(?<={it[0]}){it[1:]}\\b" for it in re.findall(r"(?m)^[!#]\w+", text))
    return [
        re.sub(names + aliases, rf"\g<0>{dice.choice(['', '_a'])}" if n else r"\g<0>", text)
        for n in range(3)
    ]


def in_modules(copies):
    """Each copy gets a symbol table of its own, and an alias is defined only once."""
    lines = [line for copy in copies for line in ("module {", *copy.split("\n"), "}")]
    aliases = dict.fromkeys(line for line in lines if re.match(r"[!#]\w+ =", line))
    return "\n".join([*aliases, *(line for line in lines if line not in aliases), ""])


def agree(text, dice, mutants):
    *sound, last = repeated(text, dice)
    for damaged in [last, *(mutate(last, dice) for _ in range(mutants))]:
        whole = in_modules([*sound, damaged])
        assert outcome(quick, whole) == outcome(general, whole)
    return True


@pytest.mark.parametrize("file", SAMPLES, ids=lambda file: file.stem)
def test_samples_in_each_form(file):
    text, dice = file.read_text(), random.Random(file.stem)
    module = gridlift.parse(text, allow_unregistered=True)
    for form in (text, module.text(), module.text(generic=True), module.text(debug_info=True)):
        assert agree(form, dice, 1)


@pytest.mark.parametrize("seed", range(2))
def test_generated_programs_before_and_after_outlining(seed):
    module, dice = gridlift.parse(RandomKernel(seed).text), random.Random(seed)
    assert agree(module.text(), dice, 1)
    module.apply("builtin.module(gpu-kernel-outlining)")
    assert agree(module.text(), dice, 1)


BRANCH = "scf.if %c {\n  gpu.barrier\n}\n"
NUMBER = "%{} = arith.constant {} : i8\n"
NUMBERS = NUMBER.format("x", 1) + NUMBER.format("y", 2)
REDUCE = "%{} = gpu.all_reduce add %n {{{}}} : (i8) -> i8\n"
CALLS = "func.call @f(%c, %i) : (i1, index) -> ()\n" * 2


@pytest.mark.parametrize(
    "body",
    [
        "gpu.barrier\ngpu.barrier\ngpu.barrier\n  {a.b}\n",
        BRANCH * 3 + "else {\n  gpu.barrier\n}\n",
        BRANCH * 3 + "{a.b}\n",
        "affine.for %j = 0 to 7 {\naffine.for %k = 0 to 7 {\n"
        "%n = affine.apply affine_map<(d) -> (d + 1)>(%k)\n}\n}\n",
        "scf.if %c {\n  scf.yield\n}\n" * 2
        + "%r:2 = scf.execute_region -> (i1, i1) {\n  scf.yield\n    %c, %c : i1, i1\n}\n",
        BRANCH * 2 + BRANCH[:-1] + " else {\n}\n",
        BRANCH * 2 + "scf.if %c {\n}\n",
        BRANCH * 2 + "scf.if %i {\n  nonsense\n}\n",
        BRANCH * 2 + "scf.if %c {\n  scf.yield %c : i1\n}\n",
        BRANCH * 2 + "scf.if %c {\n  scf.yield\n  scf.yield\n}\n",
        BRANCH * 2 + "scf.if %c {\n^bb0(%k: i1):\n  scf.yield\n}\n",
        *(
            "%n = arith.constant 1 : i8\n"
            + REDUCE.format("a", "")
            + REDUCE.format("b", "")
            + REDUCE.format("d", it)
            for it in ("", "^bb0:")
        ),
        *(
            '"t.op"() ({\n^a(%x: i1, %y: index):\n}, {\n}) : () -> ()\n' * 2
            + f'"t.op"() ({{\n^a({it}):\n}}, {{\n}}) : () -> ()\n'
            for it in (
                "%p: i1, %q: index",
                "%p: i1, %p: index",
                "%c: i1, %q: index",
                "@p: i1, %q: index",
                "%p#1: i1, %q: index",
            )
        ),
        '"t.op"() ({\n^a(%x: i1 loc("l":1:1)):\n}) : () -> ()\n' * 3,
        "scf.if %c {}\n" * 3 + "scf.if %c {}\nelse {}\n",
        '"t.op"() ({}, {\n  gpu.barrier\n}, {}) : () -> ()\n' * 4,
        NUMBERS + NUMBER.format("z", -128) + NUMBER.format("w", "0x7f"),
        *(NUMBERS + NUMBER.format("z", it) for it in (256, 1.5, "1x", "%x", "-", "1-2")),
        *(NUMBERS + NUMBER.format(it, 3) for it in ("x", "c", "z#1", "1a")),
        NUMBERS + "@z = arith.constant 1 : i8\n",
        *(CALLS + f"func.call {it}(%c, %i) : (i1, index) -> ()\n" for it in ("@g", "%c", "@f-")),
        CALLS + "func.call @f(%i, %c) : (i1, index) -> ()\n",
        '"t.op"(%c) {t = "%c"} : (i1) -> ()\n' * 2 + '"t.op"(%c) {t = "%i"} : (i1) -> ()\n',
        '"t.op"() {t = "@a"} : () -> ()\n' * 2 + '"t.op"() {t = "@b"} : () -> ()\n',
        "%a = arith.andi %c, %c : i1\n%b = arith.andi %a, %a : i1\n%d = arith.andi %a, %b : i1\n",
        "%a = arith.andi %c, %c : i1\n%b = arith.andi %a, %a : i1\n%d = arith.andi %d, %b : i1\n",
        "module {\n  gpu.barrier\n}\n" * 2 + "module {\n  %a = arith.andi %c, %c : i1\n}\n",
    ],
)
def test_lines_that_only_seem_known(body):
    text = f"func.func @f(%c: i1, %i: index) {{\n{body}return\n}}\n"
    assert outcome(quick, text) == outcome(general, text)


@pytest.mark.parametrize("file", SAMPLES, ids=lambda file: file.stem)
def test_lines_broken_anywhere(file):
    dice, text = (
        random.Random(file.stem),
        gridlift.parse(file.read_text(), allow_unregistered=True).text(),
    )
    lines = re.sub("  //.*", "", text).split("\n")

    def broken(line):
        is_fixed = line.startswith(("#", "!")) or '"' in line
        return (
            line if is_fixed else re.sub(r"(?<=\S) ", lambda _: dice.choice("\n" + " " * 7), line)
        )

    first, second = ("\n".join(map(broken, lines)) for _ in range(2))
    whole = in_modules([text, text, first, first, second, first])
    assert outcome(quick, whole) == outcome(general, whole)


def test_the_location_of_an_argument_is_kept():
    loops = "affine.for %j loc(#a) = 0 to %i {\n}\n" * 3
    text = f'#a = loc("a":1:2)\nfunc.func @f(%i: index) {{\n{loops}return\n}}\n'
    assert outcome(quick, text) == outcome(general, text)


def test_a_repeated_program_needs_no_general_parser(monkeypatch):
    text = gridlift.parse((ROOT / "examples/scan.mlir").read_text()).text()
    counts, read = [], Parser._operation
    monkeypatch.setattr(Reader, "_operation", lambda it: counts.append(it.position) or read(it))
    quick(text * 4)
    assert 0 < max(counts) < len(text) * 3


@pytest.mark.parametrize(
    "element", ["i1", "i8", "ui8", "si16", "index", "f16", "bf16", "f32", "f64", "f80"]
)
@pytest.mark.parametrize("odd", ["", "-0", "-0.0", "255", "-129", "1e5", "1.", "007", "1.0e39", "7.0e4", "1.0e-42", "[1]", "1, 1", "- 1", "9" * 30])  # fmt: skip
def test_long_lists_of_numbers(element, odd, monkeypatch):
    dice = random.Random(element)
    numbers = [
        f"{dice.uniform(-9, 9):e}" if "f" in element else str(dice.randint(0, 1))
        for _ in range(200)
    ]
    numbers[-1] = odd or numbers[-1]
    rows = f"[{', '.join(numbers[:100])}],\n[{', '.join(numbers[100:])}]"
    text = f"module attributes {{t.a = dense<[{rows}]> : tensor<2x100x{element}>}} {{}}"
    in_bulk = outcome(quick, text)
    monkeypatch.setattr(elements_parser, "_pack", lambda *arguments: None)
    assert in_bulk == outcome(quick, text)
