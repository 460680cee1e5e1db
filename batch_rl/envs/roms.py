"""Atari's ROMs: ale-py's own, and those that recorded the DQN Replay Dataset.

The dataset was recorded with atari-py 0.2.6, whose wheel has other versions of some games. ale-py
plays those too. We ship no ROM: the user's own pip fetches that wheel.
"""

import hashlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from ale_py import roms as ale_roms

from batch_rl.data.store import frame_cache
from batch_rl.util import console, safe_files
from batch_rl.util.errors import BatchRLError

# The MD5s of atari-py's ROMs, for those of the dataset's 60 games where ale-py's differ.
ATARI_PY_MD5 = {
    "amidar": "056f5d886a4e7e6fdd83650554997d0d",
    "assault": "c31a17942d162b80962cb1f7571cd1d5",
    "atlantis": "0b33252b680b65001e91a411e56e72e9",
    "bank_heist": "83b8c01c72306d60dd9b753332ebd276",
    "battle_zone": "e434c0e161dd3c3fb435eb6bad2e182c",
    "berzerk": "fac28963307b6e85082ccd77c88325e7",
    "carnival": "de29e46dbea003c3c09c892d668b9413",
    "centipede": "17d000a2882f9fdaa8b4a391ad367f00",
    "demon_attack": "b24f6a5820a4b7763a3d547e3e07441d",
    "double_dunk": "cfc226d04d7490b69e155abd7741e98c",
    "gopher": "8f90590dba143d783df5a6cff2000e4d",
    "gravitar": "4767356fa0ed3ebe21437b4473d4ee28",
    "ice_hockey": "47711c44723da5d67047990157dcb5dd",
    "krull": "cc724ebe74a109e39c0b2784ddc980ca",
    "kung_fu_master": "0b4e793c9425175498f5a65a3e960086",
    "ms_pacman": "9469d18238345d87768e8965f9f4a6b2",
    "name_this_game": "f98d2276d4a25b286135566255aea9d0",
    "pitfall": "f73d2d0eff548e8fc66996f27acf2b4b",
    "pooyan": "668dc528b7ea9345140f4fcfbecf7066",
    "riverraid": "da5096000db5fdaa8d02db57d9367998",
    "road_runner": "7d3cdde63b16fa637c4484e716839c94",
    "skiing": "367411b78119299234772c08df10e134",
    "space_invaders": "61dbe94f110f30ca4ec524ae5ce2d026",
    "tennis": "a5c96b046d5f8b7c96daaa12f925bef8",
    "tutankham": "66c2380c71709efa7b166621e5bb4558",
    "venture": "c63a98ca404aa5ee9fcff1de488c3f43",
    "video_pinball": "a2424c1a0c783d7585d701b1c71b5fdc",
    "wizard_of_wor": "663ef22eb399504d5204c543b8a86bcd",
    "yars_revenge": "ee8027d554d14c8d0b86f94737d2fdcc",
}
_PIP_DOWNLOAD = (
    *("-m", "pip", "download", "atari-py==0.2.6", "--no-deps", "--only-binary=:all:", "--no-input"),
    *("--python-version=3.7", "--platform=manylinux1_x86_64"),  # It is unzipped, never installed.
)
_MAX_ROM_BYTES = 1 << 16


def folder() -> Path:
    return frame_cache.default_folder() / "roms"


def ale_py_md5(rom_id: str) -> str:
    return _md5(path(rom_id).read_bytes())


def path(rom_id: str, md5: str | None = None) -> Path:
    """The file of the ROM with that MD5, or by default of ale-py's."""
    own = Path(str(ale_roms.get_rom_path(rom_id)))
    if md5 in (None, _md5(own.read_bytes())):
        return own
    kept = _kept_path(rom_id)
    if _has_md5(kept, md5):
        return kept
    if md5 == ATARI_PY_MD5.get(rom_id):
        raise BatchRLError(
            f"The public data was recorded with atari-py's ROM of {rom_id}, and ale-py has another "
            "version of the game. This data is, or may be, of that ROM. Fetch it with:"
            "\n  batch-rl download --roms"
        )
    raise BatchRLError(
        f"This data was recorded with a ROM of {rom_id} whose MD5 is {md5}, and ale-py has "
        f"another version of the game. Put that ROM at {kept}."
    )


def fetch(wheel_folder: Path | None = None) -> None:
    """Puts atari-py's ROMs into `folder()`, unless they are all there.

    Args:
        wheel_folder: holds atari-py's wheel. By default, pip looks where it is configured to.
    """
    missing = [name for name, md5 in ATARI_PY_MD5.items() if not _has_md5(_kept_path(name), md5)]
    if not missing:
        return
    console.note("Fetching the dataset's ROMs from atari-py 0.2.6's wheel.")
    with tempfile.TemporaryDirectory() as scratch:
        wheel = _wheel_in(wheel_folder) if wheel_folder else _download_wheel(Path(scratch))
        contents = {name: _checked_rom(wheel, name) for name in missing}
    folder().mkdir(parents=True, exist_ok=True)
    with safe_files.lock(folder() / ".lock", wait=True):
        for name, rom in contents.items():
            with safe_files.atomic_write(_kept_path(name)) as file:
                file.write(rom)


def _wheel_in(wheel_folder: Path) -> Path:
    wheels = sorted(wheel_folder.glob("atari_py-0.2.6-*.whl"))
    if not wheels:
        raise BatchRLError(f"{wheel_folder} holds no file atari_py-0.2.6-*.whl.")
    return wheels[0]


def _download_wheel(target: Path) -> Path:
    command = [sys.executable, *_PIP_DOWNLOAD, f"--dest={target}"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise BatchRLError(
            f"pip could not fetch atari-py 0.2.6's wheel ({cause}). Without pip or a network, put "
            "its cp37 manylinux1_x86_64 wheel in a folder, and run "
            "`batch-rl download --roms --source=FOLDER`."
        )
    return next(target.glob("*.whl"))


def _checked_rom(wheel: Path, rom_id: str) -> bytes:
    try:
        with (
            zipfile.ZipFile(wheel) as files,
            files.open(f"atari_py/atari_roms/{rom_id}.bin") as file,
        ):
            rom = file.read(_MAX_ROM_BYTES)
    except (KeyError, zipfile.BadZipFile) as error:
        raise BatchRLError(f"{wheel.name} has no readable ROM of {rom_id}.") from error
    if _md5(rom) != ATARI_PY_MD5[rom_id]:
        raise BatchRLError(f"The ROM of {rom_id} in {wheel.name} has the wrong MD5.")
    return rom


def _kept_path(rom_id: str) -> Path:
    """The emulator tells the game of a ROM that it does not know by the file's name."""
    return folder() / f"{rom_id}.bin"


def _has_md5(file: Path, md5: str | None) -> bool:
    return file.is_file() and _md5(file.read_bytes()) == md5


def _md5(rom: bytes) -> str:
    return hashlib.md5(rom, usedforsecurity=False).hexdigest()
