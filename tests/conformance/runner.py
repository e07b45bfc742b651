"""Runs every check against one release of NVIDIA's binding, in a process that launcher.py has set up."""

import gc
import importlib
import os
import pickle
import re
import signal
import tempfile
import traceback
import warnings
from functools import partial

import trtsharp._binding
from tools.abi.tables import load_tables
from trtsharp._cuda import device as cuda
from trtsharp._ffi.callback import Callback
from trtsharp._ffi.handle import CLASSES, Handle
from trtsharp._ffi.native_enum import NativeEnum

from .argument_samples import UnavailableError
from .callbacks import create_callback_checks
from .checks import check_destructor, check_enum, check_member
from .comparison import CheckResult
from .coverage import compute_spec_coverage
from .expected_differences import NOT_COMPARED
from .members import collect_members, find_reference_class
from .object_pairs import ObjectPairs, ProducerIndex
from .python_plugin import check_python_plugin
from .recording import Recorder
from .scenarios import SCENARIOS

CHECK_TIMEOUT_SECONDS = 60


class ConformanceRunner:
    def __init__(self, release, library_path):
        warnings.simplefilter("ignore", DeprecationWarning)
        major, minor, patch = release.version
        version_number = major * (1000 if major == 8 else 10000) + minor * 100 + patch
        name = trtsharp._ffi.abi_tables.find_table(release.rtx, release.version).name
        bases = {
            cls._interface: [base._interface for base in cls.__mro__ if vars(base).get("_interface")]
            for cls in CLASSES.values()
        }
        self.recorder = Recorder(library_path, load_tables(patches=True)[name], version_number, bases)
        self.adapter = trtsharp.load_library()._adapter
        self.nvidia = importlib.import_module(release.package)
        self.members = collect_members(self.nvidia)
        self.producers = ProducerIndex(self.members)

    def collect_checks(self):
        comparable = (
            member
            for member in self.members
            if member.reference and (member.same_name or any(member.spec.resolve_overloads(self.adapter)))
        )
        checks = {
            member.title: partial(check_member, member) for member in comparable if member.title not in NOT_COMPARED
        }
        checks |= {f"enum {enum.__name__}": partial(check_enum, enum) for enum in NativeEnum.__subclasses__()}
        for cls in CLASSES.values():
            public = not cls.__name__.startswith("_") and not issubclass(cls, Callback)
            if public and find_reference_class(self.nvidia, cls) and (issubclass(cls, Handle) or hasattr(cls, "close")):
                checks[f"{cls.__name__}.~"] = partial(check_destructor, cls)
        return checks | create_callback_checks() | SCENARIOS | {"a plugin written in Python": check_python_plugin}

    def create_report(self, pattern=""):
        """Run the checks whose titles match `pattern`. In the report, an unconfirmed spec has a reason, others None."""
        checks = {title: check for title, check in self.collect_checks().items() if re.search(pattern, title)}
        check_results = self._run_isolated(checks)
        specs = compute_spec_coverage(self.members, self.adapter, self.recorder, check_results, is_full_run=not pattern)
        return {
            "findings": {title: result.findings for title, result in check_results.items() if result.findings},
            "specs": specs,
            "comparison_counts": {title: result.comparison_count for title, result in check_results.items()},
            "log": {title: result.log for title, result in check_results.items()} if pattern else {},
        }

    def _run_isolated(self, checks):
        """A wrong table can crash either binding, so a forked child runs the checks, and is replaced after a crash."""
        importlib.import_module("cuda.bindings.driver")
        gc.collect()
        gc.freeze()
        # A collection would put the destructors of earlier objects among the recorded calls.
        gc.disable()
        check_results = {}
        while pending := list(checks)[len(check_results) :]:
            with tempfile.TemporaryFile(buffering=0) as results_file:
                if not (child_pid := os.fork()):
                    cuda.call("cuCtxSetCurrent", cuda.resolve_device().context)
                    for title in pending:
                        signal.alarm(CHECK_TIMEOUT_SECONDS)
                        pickle.dump(self._run_check(checks[title]), results_file)
                    os._exit(0)
                _, status = os.waitpid(child_pid, 0)
                results_file.seek(0)
                for title in pending:
                    try:
                        check_results[title] = pickle.load(results_file)
                    except EOFError:
                        check_results[title] = CheckResult(
                            [f"the process ended with status {os.waitstatus_to_exitcode(status)}"]
                        )
                        break
        return check_results

    def _run_check(self, check):
        check_result = CheckResult()
        try:
            check(ObjectPairs(self.nvidia, self.recorder, self.adapter, self.producers), check_result)
        except UnavailableError as reason:
            check_result.log.append(str(reason))
        except Exception:
            check_result.add_finding(f"the check failed: {traceback.format_exc(-3)}")
        return check_result
