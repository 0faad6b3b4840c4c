"""Machines that users add."""

import shutil
from pathlib import Path

from emu.machines import catalogue
from emu.machines.catalogue import load_machine, machine_path


def test_a_changed_copy_does_not_claim_the_originals_validation():
    shutil.copy(machine_path("blackhole"), "same.toml")
    assert load_machine("same.toml").validation == load_machine("blackhole").validation
    Path("mine.toml").write_text(
        'based_on = "wse3"\nname = "mine"\nformats = ["f32"]\n[parameters]\n'
        'hop_cycles = { value = 9, unit = "cycles", status = "assumed", source = "a guess" }'
    )
    caveat = "That is wse3's; this machine differs in hop_cycles, formats."
    assert load_machine("mine.toml").validation.endswith(caveat)
    assert caveat in load_machine("mine.toml", {"clock_hz": 1e9}).validation


def test_a_built_in_name_may_have_hyphens_and_capitals(monkeypatch):
    shutil.copy(machine_path("wse3"), "My-chip.toml")
    monkeypatch.setattr(catalogue, "_FOLDER", Path.cwd())
    assert machine_path("My-chip").name == machine_path("mychip").name == "My-chip.toml"
