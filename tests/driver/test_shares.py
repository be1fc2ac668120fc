import random
import re
import subprocess

import pytest
from support.mutation import mutate

import gridlift
from gridlift.driver.division import divide
from gridlift.driver.shares import Worker, join
from gridlift.passes.pipeline import Pipeline

OUTLINE = "builtin.module(gpu-kernel-outlining)"
LAUNCH = """gpu.launch blocks(%a, %b, %c) in (%d = %n, %e = %n, %f = %n)
    threads(%g, %h, %i) in (%j = %n, %k = %n, %l = %n) {extra} {{
    {body}
    gpu.terminator
  }}"""


def function(name, body="", extra=""):
    launch = LAUNCH.format(body=body, extra=extra)
    return f"func.func @{name}(%n: index) {{\n  {launch}\n  return\n}}\n"


def random_file(dice):
    parts, aliases = [], []
    for i in range(8):
        if dice.random() < 0.4:
            aliases.append(f"#m{i}")
            parts.append(f"#m{i} = affine_map<(d) -> (d + {dice.randrange(4)})>\n")
        body = [
            f"%x = affine.apply {dice.choice(aliases)}(%g)" if aliases else "",
            f"affine.if affine_set<(d) : (d - {dice.randrange(3)} >= 0)>(%g) {{\n}}",
            'gpu.printf "#map #map1 #set"',
        ]
        if dice.random() < 0.2:
            parts.append(f"func.func private @helper{i}()\n")
            body.append(f"func.call @helper{i}() : () -> ()")
        has_launch = dice.random() < 0.6
        text = "\n".join(dice.sample(body, 2))
        parts.append(function(f"f{i}", text) if has_launch else f"func.func private @f{i}()\n")
    return "".join(parts)


def whole(text):
    try:
        module = gridlift.parse(text, allow_unregistered=True)
        module.apply(OUTLINE)
    except gridlift.Error:
        return None
    return module.text()


def in_shares(text, dice):
    """Each share goes to one of three workers, as if they raced for it."""
    division = divide(text, lambda left: 1)
    if division is None:
        return None
    takers = [dice.randrange(3) for _ in division.cuts[1:]]
    results = [
        Worker(division, Pipeline.parse(OUTLINE), True).take(
            number for number, taker in enumerate(takers) if taker == worker
        )
        for worker in range(3)
    ]
    output = None if None in results else join(results)
    return output and output.removesuffix("\n")


@pytest.mark.parametrize("seed", range(8))
def test_shares_give_the_same_output_or_none(seed):
    dice = random.Random(seed)
    bare = random_file(dice)
    module = gridlift.parse(bare)
    for text in (bare, module.text(), module.text(generic=True), module.text(debug_info=True)):
        assert in_shares(text, dice) == whole(text)
        for damaged in (mutate(text, dice) for _ in range(8)):
            assert in_shares(damaged, dice) in (None, whole(damaged))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (function("a"), function("a_kernel")),
        (function("a", extra="module(@m)"), function("b", extra="module(@m)")),
        (function("a"), function("b", "func.call @a(%g) : (index) -> ()")),
        (function("a") + "%0 = ub.poison : i1\n", function("b") + "%0 = ub.poison : i1\n"),
        (function("a") + " !t = i1\n", function("b") + "!t = i8\n"),
        (function("a") + '#t = 1 "t.op"() : () -> ()\n', function("b")),
        (function("a") + '#t = "s"\n: i8\n', function("b", '"t.op"() {t = #t} : () -> ()')),
        ("#t = @a\nfunc.func private @a()\n", function("b", '"t.op"() {t = #t} : () -> ()')),
        tuple(function(it, '"t.op"() {t = distinct [1]<>} : () -> ()') for it in "ab"),
        ("module @a {}\n", function("b")),
        (
            '#loc = loc("x":1:2)\n' + function("a"),
            function("b", '"t.op"() {t = #llvm.any<#loc>} : () -> ()'),
        ),
        tuple(function(it) + " !t = i1\n" for it in "ab"),
        (function("a"), function("b", '"t.op"() {t = @"a"} : () -> ()')),
        (function("a"), function("b") + '{-# external_resources: {t: {k: "v"}} #-}\n'),
        (
            function("a", '"t.op"() {t = dense_resource<r> : tensor<1xi8>} : () -> ()'),
            function("b"),
        ),
        tuple(function(it, f'gpu.barrier loc(fused<distinct[1]<"{it}">>[])') for it in "ab"),
        (
            '"t.op"() {sym_name = "a"} : () -> ()\n' + function("c"),
            function("b", '"t.op"() {t = @a} : () -> ()'),
        ),
        (
            '"t.op"() {"sym_name"="a"} : () -> ()\n' + function("c"),
            function("b", '"t.op"() {t = @a} : () -> ()'),
        ),
        ("module {\n" + function("a"), function("b") + "}\nmodule {\n}\n"),
        ("module @outer { module {\n" + function("a"), function("b") + "}\n}\n"),
        (function("a", '"t.op"() {t = loc("x")} : () -> ()'), function("b")),
    ],
)
def test_parts_that_depend_on_each_other_are_taken_whole(first, second):
    for seed in range(4):
        assert in_shares(first + second, random.Random(seed)) is None


@pytest.mark.parametrize(
    ("use", "definition", "is_valid"),
    [
        ("loc(#a)", '#a = loc("x")', True),
        ("loc(#a)", '#b = loc("x")', False),
        ("loc(#a)", "#a = 1", False),
        ("loc(#loc1)", '#loc = loc("x":1:2)\n#loc1 = loc("y":3:4)\n#loc2 = loc(#loc)', True),
        ("loc(#loc)", '#loc = loc("x":1:2)\n#loc = loc("y":3:4)', False),
        ("loc(fused[#a])", '#a = loc("x")', False),
        ("loc(#a)", '#a = loc("x")\n#a = loc("y")', False),
        ("loc(#a)", '#a = loc("x")\n"t.op"() : () -> ()', False),
    ],
)
def test_aliases_after_the_module_hold_as_in_the_whole_file(use, definition, is_valid):
    functions = "".join(function(name, f"gpu.barrier {use}") for name in "abcd")
    text = f"module {{\n{functions}}}\n{definition}\n"
    for seed in range(4):
        assert in_shares(text, random.Random(seed)) == (whole(text) if is_valid else None)


@pytest.mark.parametrize("last", ["", "func.func @broken() {\n}\n"])
def test_the_command_gives_the_same_on_one_core_and_on_many(last):
    text = random_file(random.Random(0))
    copies = (
        re.sub(r"(?:@|#m)\w*\d", rf"\g<0>_{i}", text) + f"// {'.' * 9000}\n" for i in range(30)
    )
    command = ["gridlift-opt", "--gpu-kernel-outlining"]
    given = {"input": "".join(copies) + last, "capture_output": True, "text": True}
    many, one = (
        subprocess.run(it, **given) for it in (command, [*command, "--mlir-disable-threading"])
    )
    assert (many.returncode, many.stdout, many.stderr) == (bool(last), one.stdout, one.stderr)
