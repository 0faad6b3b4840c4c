"""The run from start to summary."""

import math
import warnings
from functools import partial

import emu
from apps.common import Results, extents, on_root, require_fit_to_scan, require_kept
from apps.xtx.data import Data
from apps.xtx.findings import Findings
from apps.xtx.job import Job
from apps.xtx.options import Options
from apps.xtx.passes import Passes
from apps.xtx.regression import ConditionWarning
from waferio.files import split_name
from waferio.readers.formats import identify

DEFAULT_SHAPE = "8192x64"


def run(options: Options) -> emu.Summary:
    device = emu.Device.from_options(options, app="xtx")
    data = _data(device, options)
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


def _data(device: emu.Device, options: Options) -> Data:
    if options.file is None:
        rows, columns = extents(options.shape or DEFAULT_SHAPE)
        return Data.random((rows, columns), options.seed)
    require_kept(options.file, options)
    if (
        not options.estimate
        and on_root(partial(identify, split_name(options.file)[0])).name != "text"
    ):
        unread = Data.of(
            options.file, options.model_copy(update={"estimate": True, "drop_missing": False})
        )
        job, width = partial(Job, options=options), unread.shape[1]
        # Whatever the machine, the host gathers the covariance in f64.
        require_fit_to_scan(emu.Device("host"), width**2, lambda host: host.zeros((width, width)))
        require_fit_to_scan(
            device,
            math.prod(unread.shape),
            lambda trial: job(Passes.fitted(trial, unread, options, job)),
        )
    return Data.of(options.file, options)
