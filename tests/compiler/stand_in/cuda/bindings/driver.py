"""Stands in for NVIDIA's driver. Its "PTX" is LLVM code, which it runs one thread at a time."""

import ctypes
import enum
import types

import llvmlite.binding as llvm

CUresult = enum.Enum("CUresult", "CUDA_SUCCESS CUDA_ERROR_INVALID_PTX CUDA_ERROR_INVALID_VALUE")
CUmemorytype = enum.Enum("CUmemorytype", "CU_MEMORYTYPE_DEVICE")
CUDA_MEMCPY2D = types.SimpleNamespace
OK, MEMORY = CUresult.CUDA_SUCCESS, 1 << 27
blocks, modules = {}, {}


def accept(*arguments):
    return OK, None


cuInit = cuDeviceGet = cuDevicePrimaryCtxRetain = cuCtxSetCurrent = cuCtxSynchronize = accept


def cuMemGetInfo():
    return OK, MEMORY - sum(map(len, blocks.values())), MEMORY


def cuMemAlloc(size):
    # Not zeros, which would hide a read of memory that nothing has written.
    block = ctypes.create_string_buffer(b"\xa5" * size, size)
    blocks[ctypes.addressof(block)] = block
    return OK, ctypes.addressof(block)


def cuMemFree(address):
    ctypes.memset(address, 0x5A, len(blocks[address]))
    del blocks[address]
    return (OK,)


def copy(target, source, size, on_card):
    if not any(start <= on_card <= start + len(block) - size for start, block in blocks.items()):
        return (CUresult.CUDA_ERROR_INVALID_VALUE,)
    ctypes.memmove(target, source, size)
    return (OK,)


def cuMemcpyHtoD(target, source, size):
    return copy(target, source, size, target)


def cuMemcpyDtoH(target, source, size):
    return copy(target, source, size, source)


def cuMemcpy2DUnaligned(c):
    for row in range(c.Height):
        target, source = c.dstDevice + row * c.dstPitch, c.srcDevice + row * c.srcPitch
        ctypes.memmove(target, source, c.WidthInBytes)
    return (OK,)


def cuModuleLoadData(text):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    try:
        module = llvm.parse_assembly(text[:-1].decode())
    except RuntimeError:
        return CUresult.CUDA_ERROR_INVALID_PTX, None
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(llvm.get_host_cpu_name(), jit=True)
    code = llvm.create_mcjit_compiler(module, machine)
    code.finalize_object()
    modules[id(code)] = code
    return OK, id(code)


def cuModuleGetFunction(module, name):
    address = modules[module].get_function_address("entry")
    return OK, ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 6)(address)


def cuModuleUnload(module):
    del modules[module]
    return (OK,)


def cuLaunchKernel(function, grid, _gy, _gz, threads, _ty, _tz, shared, stream, arguments, extra):
    # As on a card, threads run in no useful order.
    for number in reversed(range(grid * threads)):
        function(*divmod(number, threads), *arguments[0])
    return (OK,)
