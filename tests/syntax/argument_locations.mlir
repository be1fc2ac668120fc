// RUN: gridlift-opt %s --mlir-print-debuginfo --mlir-print-local-scope | filecheck %s

// Any argument that an op names may have a location. As in MLIR, few are printed.
// CHECK: func.func @loops(%arg0: index loc("n":1:1))
func.func @loops(%n: index loc("n":1:1)) {
  // CHECK: affine.for %arg1 loc("i":2:2) = 0 to 3 iter_args(%arg2 = %arg0)
  affine.for %i loc("i":2:2) = 0 to 3 iter_args(%a loc("a":3:3) = %n) -> index {
    affine.yield %a : index
  }
  // CHECK: affine.parallel (%arg1) = (0) to (3)
  affine.parallel (%i loc(#late)) = (0) to (3) {}
  // CHECK: scf.parallel (%arg1) =
  scf.parallel (%i loc(#late)) = (%n) to (%n) step (%n) {}
  // CHECK: scf.forall (%arg1) in (3)
  scf.forall (%i loc(#late)) in (3) {}
  return
}

gpu.module @m {
  // CHECK: workgroup(%arg0 : memref<4xf32, 3>) {
  gpu.func @f() workgroup(%w : memref<4xf32, 3> loc(#late)) {
    gpu.return
  }
}
#late = loc("late":4:4)
