"""How kernels are compiled: cached on disk, free of the GIL, and announced when it takes time.

The cache and the compiler below extend Numba's private classes, so pyproject.toml bounds its version.
"""

import contextlib
import hashlib
import logging
import pickle
import pkgutil
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event, serialize
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target
from numba.core.runtime.nrt import rtsys

Function = Callable[..., Any]

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"reassoc", "contract", "nsz"},
}
_INTERNAL: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
_UNCOUNTED: dict[str, Any] = {"_nrt": False, "forceinline": True}


@cache
def _stamp(folder: Path) -> str:
    """A digest of the compiled source that a folder's kernels may call: its own, and that of the folders above it.

    Numba's cache would notice a change in a kernel's own file only.
    """
    folders = [each for each in (folder, *folder.parents) if each.is_relative_to(Path(__file__).parent)]
    sources = (file.read_bytes() for each in folders for file in sorted(each.glob("*.py")))
    compiled = b"".join(source for source in sources if b"_compile import" in source or b"numba" in source)
    return hashlib.sha256(compiled).hexdigest()[:10]


class _Checksummed(CompileResultCacheImpl):
    """Numba would run damaged machine code. zlib refuses it."""

    def reduce(self, cres: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(cres)), 0)

    def rebuild(self, target_context: Any, payload: bytes) -> Any:
        return super().rebuild(target_context, pickle.loads(zlib.decompress(payload)))


class _Cache(FunctionCache):
    """A file that is damaged, or cannot be written, is only a miss. With `cache=True` it would be a crash."""

    _impl_class = _Checksummed

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Numba would first import all that it needs to compile. Running needs only its allocator.
            rtsys.initialize(target_context)
            found = self._load_overload(sig, target_context)
            # Two processes that compile for different types at once can write to the same file.
            return found if found and found.signature.args == sig else None
        except Exception:  # unpickling can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):  # it reads the index again, which may still be damaged
            super().save_overload(sig, data)


def kernel(function: Function) -> Any:
    stamp = _stamp(Path(function.__code__.co_filename).parent)
    function.__qualname__ = f"{function.__name__}_{stamp}"  # names its cache files
    compiled: Any = numba.jit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder for the cache
        compiled._cache = _Cache(function)
    return compiled


class _LinkOnly(JITCodeLibrary):
    """Code that is optimised once, inside the kernels that call it. Doing so at each level doubles a first run."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for module, linkage in ((self._shared_module, "linkonce_odr"), (self._final_module, "internal")):
            for function in module.functions:
                if not function.is_declaration and (
                    linkage == "internal" or function.linkage.name == "external"
                ):
                    function.linkage = linkage
        super()._optimize_final_module()  # which now finds it all unused


class _RoutineCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _LinkOnly(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


def routine(function: Function, **options: Any) -> Any:
    return numba.jit(pipeline_class=_RoutineCompiler, **_INTERNAL, **options)(function)


def leaf(function: Function) -> Any:
    return routine(function, **_UNCOUNTED)


def intrinsic(name: str) -> Any:
    found = pkgutil.resolve_name(name)
    cpu_target.target_context.refresh()  # the compilation that asks for it began before its module registered anything
    return found


def type_of(compiled: object) -> Any:
    return cpu_target.typing_context.resolve_value_type(compiled)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__  # None in other libraries' generated code
        if not self.announced and str(module).startswith("certune."):
            self.announced = True
            logging.getLogger("certune").info(
                "Compiling the solvers for this machine. Later runs skip this.", extra={"lasting": True}
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
