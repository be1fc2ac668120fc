"""Verifying what a pass has changed gives the same as verifying all."""

import random
from pathlib import Path

import pytest
from support.kernels import RandomKernel
from support.mutation import mutate
from support.programs import failure

import gridlift
from gridlift.ir.changes import Changes, verify_changes
from gridlift.passes.pipeline import Pipeline
from gridlift.syntax.printer import print_ir

ROOT = Path(__file__).parents[2]
FILES = [*ROOT.glob("tests/passes/outlining*.mlir"), *ROOT.glob("examples/*.mlir")]
TEXT = """func.func @f(%c: i1, %n: i32) {
  %a = arith.addi %n, %n : i32
  scf.if %c { %b = arith.muli %a, %a : i32 }
  %d = arith.subi %a, %a : i32
  builtin.module { %e = arith.constant 1 : i32  %f = arith.andi %e, %e : i32 }
  func.call @f(%c, %d) : (i1, i32) -> ()
  return
}"""


def outlined(text, is_verified):
    try:
        module = gridlift.parse(text, allow_unregistered=True).op
        Pipeline.parse("builtin.module(gpu-kernel-outlining)").run(module, is_verified=is_verified)
    except gridlift.Error as error:
        return str(error)
    return print_ir(module, is_verified=is_verified)


@pytest.mark.parametrize("file", sorted(FILES), ids=lambda file: file.stem)
def test_outlining_reports_all_that_it_changes(file):
    dice = random.Random(file.stem)
    for text in (*file.read_text().split("// -----"), RandomKernel(dice.randrange(99)).text):
        for variant in (text, *(mutate(text, dice) for _ in range(3))):
            assert outlined(variant, True) == outlined(variant, False)


@pytest.mark.parametrize(
    ("user", "maker", "message"),
    [
        ("arith.addi", "arith.subi", "does not dominate"),
        ("arith.addi", "arith.addi", "does not dominate"),
        ("arith.subi", "arith.muli", "does not dominate"),
        ("arith.andi", "arith.addi", "defined outside the region"),
    ],
)
def test_a_use_out_of_scope_is_found_though_it_is_not_reported(user, maker, message):
    module = gridlift.parse(TEXT)
    ops = {op.name: op for op in module.walk()}
    ops[user].operands[0] = ops[maker].results[0]
    assert message in failure(verify_changes, module.op, Changes()).message


def test_a_reported_op_is_checked_alone_and_in_its_place():
    module = gridlift.parse(TEXT)
    ops = {op.name: op for op in module.walk()}
    ops["func.call"].callee = "g"
    assert "valid function" in str(failure(verify_changes, module.op, Changes([ops["func.call"]])))
    ops["arith.addi"].operands.pop()
    assert "2 operands" in str(failure(verify_changes, module.op, Changes([ops["arith.addi"]])))
