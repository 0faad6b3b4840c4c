"""The run from start to summary."""

import warnings
from functools import partial

import emu
from apps.common import Results, extents, require_kept
from apps.xtx.data import Data
from apps.xtx.findings import Findings
from apps.xtx.job import Job
from apps.xtx.options import Options
from apps.xtx.passes import Passes
from apps.xtx.regression import ConditionWarning

DEFAULT_SHAPE = "8192x64"


def run(options: Options) -> emu.Summary:
    data = _data(options)
    device = emu.Device.from_options(options, app="xtx")
    passes = Passes.fitted(device, data, options, partial(Job, options=options))
    with Results(device) as results, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConditionWarning)  # It is given below, in brief.
        job = Job(passes, options, results)
        with device.progress(data.shape[0] // passes.rows):
            device.run()
        job.save()
    findings = Findings.of(job, options)
    return device.finish(
        findings.result, findings.remarks, error=findings.error, error_maps=findings.maps
    )


def _data(options: Options) -> Data:
    if options.file is None:
        rows, columns = extents(options.shape or DEFAULT_SHAPE)
        return Data.random((rows, columns), options.seed)
    require_kept(options.file, options)
    return Data.of(options.file, options)
