// RUN: gridlift-opt %s --gpu-kernel-outlining --mlir-print-debuginfo --mlir-print-local-scope | filecheck %s

// Tokens, dynamic shared memory, attributions, known sizes and locations carry over.
// CHECK-LABEL: func.func @all
// CHECK:         %[[FIRST:.*]] = gpu.wait async
// CHECK:         %[[SECOND:.*]] = gpu.launch_func async [%[[FIRST]]] @all_kernel::@all_kernel
// CHECK-SAME:        dynamic_shared_memory_size %arg0
// CHECK-SAME:        loc("first")
// CHECK:         gpu.launch_func async [%[[SECOND]]] @all_kernel_0::@all_kernel
// CHECK-SAME:        args(%arg1 : index)
// CHECK:       gpu.func @all_kernel() workgroup(%arg0 : memref<4xf32, 3>) private(%arg1 : memref<2xf32, 5>) kernel
// CHECK-SAME:      {known_block_size = array<i32: 8, 2, 2>, known_grid_size = array<i32: 2, 2, 8>}
// CHECK-NEXT:    gpu.block_id x loc("first")
// CHECK:         memref.load %arg1[%thread_id_y] : memref<2xf32, 5> loc("inside")
// CHECK-NEXT:    memref.store %0, %arg0[%grid_dim_z]
// CHECK-NEXT:    gpu.return loc("end")
// CHECK-NEXT:  } loc("first")
// CHECK:       gpu.func @all_kernel(%arg0: index loc({{.*}})) kernel {
// CHECK:         arith.addi %arg0, %arg0
func.func @all(%bytes: i32, %n: index) {
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  %start = gpu.wait async
  %one = gpu.launch async [%start] blocks(%bx, %by, %bz) in (%gx = %c2, %gy = %c2, %gz = %c8)
      threads(%tx, %ty, %tz) in (%sx = %c8, %sy = %c2, %sz = %c2) dynamic_shared_memory_size %bytes
      workgroup(%w : memref<4xf32, 3>) private(%p : memref<2xf32, 5>) {
    %x = memref.load %p[%ty] : memref<2xf32, 5> loc("inside")
    memref.store %x, %w[%gz] : memref<4xf32, 3>
    gpu.terminator loc("end")
  } loc("first")
  %two = gpu.launch async [%one] blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c2, %gz = %c2)
      threads(%tx, %ty, %tz) in (%sx = %c2, %sy = %n, %sz = %c2) {
    %twice = arith.addi %n, %n : index
    gpu.terminator
  }
  gpu.wait [%two]
  return
}
