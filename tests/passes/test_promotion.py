"""A kernel computes the same with an argument in workgroup memory."""

import numpy as np
import pytest
from support.meaning import assert_keeps_meaning, transformed
from support.programs import failure

PROMOTE = "gpu.module(gpu.func(gpu-promote-workgroup-memory))"
GRID, ROW = "memref<8x8xi32>", "memref<8xi32, strided<[1], offset: ?>>"
ANY = "memref<8x8xi32, strided<[?, ?], offset: ?>>"
TURNED = "memref<8x8xi32, strided<[1, 8]>>"
STORE = f"memref.store %v, %a[%c0, %t] : {GRID}"
BODIES = {
    "an early return": f"""
      %is_first = arith.cmpi eq, %t, %c0 : index
      cf.cond_br %is_first, ^leave, ^work
    ^leave:
      memref.store %v, %a[%t, %t] : {GRID}
      gpu.return
    ^work:
      memref.store %v, %a[%c0, %t] : {GRID}""",
    "a loop of blocks": f"""
      cf.br ^loop(%c0, %a : index, {GRID})
    ^loop(%i: index, %passed: {GRID}):
      memref.store %v, %passed[%t, %i] : {GRID}
      %next = arith.addi %i, %c1 : index
      %more = arith.cmpi ult, %next, %t : index
      cf.cond_br %more, ^loop(%next, %passed : index, {GRID}), ^end
    ^end:""",
    "views of views": f"""
      %flat = memref.collapse_shape %a [[0, 1]] : {GRID} into memref<64xi32>
      %part = memref.subview %flat[%t][8][1] : memref<64xi32> to {ROW}
      %open = memref.cast %part : {ROW} to memref<?xi32, strided<[1], offset: ?>>
      memref.store %v, %open[%c1] : memref<?xi32, strided<[1], offset: ?>>
      %turned = memref.transpose %a (i, j) -> (j, i) : {GRID} to {TURNED}
      %c7 = arith.constant 7 : index
      memref.store %v, %turned[%t, %c7] : {TURNED}""",
    "a call": f"""
      %row = memref.subview %a[%t, 0][1, 8][1, 1] : {GRID} to {ROW}
      func.call @put(%row, %v) : ({ROW}, i32) -> ()""",
    "a choice of two": f"""
      %is_first = arith.cmpi eq, %t, %c0 : index
      %either = arith.select %is_first, %a, %b : {GRID}
      %old = memref.atomic_rmw addi %v, %either[%c1, %c1] : (i32, {GRID}) -> i32""",
    "a carried value": f"""
      %last = scf.for %i = %c0 to %t step %c1 iter_args(%carried = %a) -> {GRID} {{
        scf.yield %b : {GRID}
      }}
      memref.store %v, %last[%t, %c1] : {GRID}""",
}


def program(body, type=GRID, view="memref.cast %x"):
    mark = "{gpu.test_promote_workgroup}"
    return f"""module attributes {{gpu.container_module}} {{
      gpu.module @device {{
        func.func @put(%row: {ROW}, %v: i32) {{
          %c1 = arith.constant 1 : index
          memref.store %v, %row[%c1] : {ROW}
          return
        }}
        gpu.func @kernel(%a: {type} {mark}, %b: {GRID} {mark}) kernel {{
          %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
          %t = gpu.thread_id x
          %c6 = arith.constant 6 : index
          %v = memref.load %b[%c6, %t] : {GRID}
          gpu.barrier
          {body}
          gpu.return
        }}
      }}
      func.func @run(%x: {GRID}, %b: {GRID}) {{
        %c1 = arith.constant 1 : index  %c5 = arith.constant 5 : index
        %a = {view} : {GRID} to {type}
        gpu.launch_func @device::@kernel blocks in (%c1, %c1, %c1) threads in (%c5, %c1, %c1)
          args(%a : {type}, %b : {GRID})
        return
      }}
    }}"""


def assert_promotes(text):
    inputs = list(np.arange(128, dtype=np.int32).reshape(2, 8, 8))
    assert "workgroup(" in assert_keeps_meaning(text, inputs, PROMOTE)[0]


@pytest.mark.parametrize("name", BODIES)
def test_uses(name):
    one_block = "kernel attributes {known_grid_size = array<i32: 1, 1, 1>} {"
    assert_promotes(program(BODIES[name]).replace("kernel {", one_block))


def test_a_subview_takes_the_strides_of_the_copy():
    column = "memref<8xi32, strided<[8], offset: ?>>"
    body = f"""%row = memref.subview %a[%t, 0][1, 8][1, 1] : {TURNED} to {column}
    memref.store %v, %row[%c1] : {column}"""
    assert_promotes(program(body, TURNED, "memref.transpose %x (i, j) -> (j, i)"))


def test_an_open_layout_admits_the_copy():
    body = f"""%same = scf.execute_region -> {ANY} {{ scf.yield %a : {ANY} }}
    memref.store %v, %same[%c1, %t] : {ANY}"""
    assert_promotes(program(body, ANY))


def test_a_use_that_needs_another_layout_is_refused():
    body = f"%same = scf.execute_region -> {TURNED} {{ scf.yield %a : {TURNED} }}"
    text = program(body, TURNED, "memref.transpose %x (i, j) -> (j, i)")
    assert "depends on its layout" in str(failure(transformed, text, PROMOTE))


@pytest.mark.parametrize(
    ("work", "grid", "is_refused"),
    [
        (f"%i = gpu.block_id x memref.store %v, %a[%i, %t] : {GRID}", "", True),
        (f"%i = gpu.block_id x memref.store %v, %a[%i, %t] : {GRID}", "1, 1, 1", False),
        (f"%i = gpu.block_id x %w = memref.load %a[%i, %t] : {GRID}", "", False),
        (f"%i = func.call @id() : () -> index memref.store %v, %a[%i, %t] : {GRID}", "", True),
        ("%i = gpu.block_id x" + BODIES["a call"].replace("%a[%t,", "%a[%i,"), "", True),
        (f"%w = memref.atomic_rmw addi %v, %a[%t, %t] : (i32, {GRID}) -> i32", "2, 1, 1", True),
        (f"%w = memref.atomic_rmw addi %v, %a[%t, %t] : (i32, {GRID}) -> i32", "", True),
        (f"%i = gpu.block_id x {STORE}", "", False),
        (f"%i = nvvm.read.ptx.sreg.ctaid.x : i32 {STORE.replace('%v', '%i')}", "", True),
        (f"%i = nvvm.read.ptx.sreg.nctaid.x : i32 {STORE.replace('%v', '%i')}", "", False),
        (
            "%p = llvm.mlir.zero : !llvm.ptr "
            f"%r = llvm.cmpxchg %p, %v, %v monotonic monotonic : !llvm.ptr, i32 {STORE}",
            "",
            True,
        ),
    ],
)
def test_writes_from_several_blocks_are_refused(work, grid, is_refused):
    helper = "func.func @id() -> index { %i = gpu.block_id x return %i : index }"
    known = f"attributes {{known_grid_size = array<i32: {grid}>}}" if grid else ""
    text = (
        program(work)
        .replace("kernel {", f"kernel {known} {{")
        .replace("@device {", f"@device {{ {helper}")
    )
    if is_refused:
        assert "written by several blocks" in failure(transformed, text, PROMOTE).message
    else:
        assert "workgroup(" in str(transformed(text, PROMOTE))


@pytest.mark.parametrize("type", ["memref<8x?xi32>", "memref<*xi32>"])
def test_an_open_shape_is_refused(type):
    error = str(failure(transformed, program("", type), PROMOTE))
    assert "test.mlir:8:" in error
    assert "only statically shaped memrefs can be promoted" in error
