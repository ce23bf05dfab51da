"""Getting a job's base kernel and guests ready, the same way for its baseline and for each of its patches."""

import math
import struct
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial

from kfc_bus.service import Work
from kfc_runtime.capacity import capacity
from kfc_runtime.home import Home
from kfc_schemas.errors import BadInput
from kfc_validator.admission import GuestSlots
from kfc_validator.kernel.arches import X86_64
from kfc_validator.kernel.build import kernels, scopes, syz
from kfc_validator.kernel.build.bases import Base, Bases
from kfc_validator.kernel.build.configure import Config
from kfc_validator.kernel.build.exchange import Exchange
from kfc_validator.kernel.build.programs import compile_ours, guest_files
from kfc_validator.kernel.neighbours import plans
from kfc_validator.kernel.vm import accelerator, arguments, built_in, disk
from kfc_validator.kernel.vm.built_in import BuiltIn
from kfc_validator.kernel.vm.disk import Disk
from kfc_validator.kernel.vm.guests import Setup
from kfc_validator.kernel.vm.qemu import Machine
from kfc_validator.kernel.vm.userland import userland_for
from kfc_validator.storage import Storage
from kfc_workspace.trees import Tree, TreeStore
from kfc_workspace.workspace import Workspace

_GUEST_CPUS = 2


class Bench:
    def __init__(self, home: Home) -> None:
        self.storage = Storage(home.cache / "validator")
        self.trees = TreeStore(home.cache)
        self.bases = Bases(self.storage, self.trees, Exchange.from_settings())
        self._guest_slots = GuestSlots(capacity())

    async def tree(self, work: Work) -> Tree:
        return await self.trees.open(work.job.spec.source, work.blobs)

    async def config(self, work: Work, diff: bytes | None = None) -> Config:
        """The baseline's, or before there is one, the first to try. Widened, if it leaves out what `diff` changes."""
        tree = await self.tree(work)
        if work.job.baseline:
            config = await kernels.measured(self.storage, tree, work)
        else:
            async with aclosing(kernels.candidates(self.storage, tree, work)) as configs:
                config = await anext(configs)
        if diff and config.whole:
            async with self.storage.scratch() as folder:
                source = Workspace(tree, folder)
                await source.apply(diff)
                return await scopes.holding(self.storage, tree, config, await source.diff())
        return config

    async def base(self, work: Work, config: Config | None = None) -> Base:
        return await self.bases.get(await self.tree(work), config or await self.config(work), work.progress)

    async def check_inputs(self, work: Work) -> tuple[dict[str, bytes], Disk | BuiltIn]:
        """Makes the guest's programs and looks at its disk, so that bad ones are refused before the long build."""
        target = work.job.kernel
        accelerator.AcceleratorSettings.load()
        arch, programs = await kernels.arch_of_job(work), await kernels.programs_of(work)
        files = {"runner": await compile_ours(self.storage, "runner", arch)}
        for name, program in programs.items():
            if program.kind == "syz" and target.syz:
                files |= await syz.guest_files(self.storage, work.blobs, program.data, target.syz, arch)
            else:
                files |= await guest_files(self.storage, name, program, arch)
        reproducer = programs.get("reproducer")
        if reproducer and reproducer.can_be_traced and arch is X86_64 and target.policy.effort != "quick":
            # The checks that need it say so if it is missing.
            with suppress(BadInput):
                files |= await guest_files(self.storage, plans.PROGRAM, plans.varied(reproducer))
        if target.image:
            async with self.storage.scratch() as folder:
                return files, await disk.examine(target.image, folder)
        userland = await userland_for(self.storage, arch, work.progress)
        commands = built_in.commands_for((each for each in programs.values() if each.kind == "script"), userland)
        return files, BuiltIn(await compile_ours(self.storage, "init", arch), commands, userland)

    async def prepare(self, work: Work, config: Config | None = None) -> tuple[Base, Setup]:
        target = work.job.kernel
        files, root = await self.check_inputs(work)
        base = await self.base(work, config)
        users_disk = isinstance(root, Disk)
        reported = await kernels.first_report(work, target.report)
        ours = arguments.kernel_arguments(base.config.request.given, reported, users_disk=users_disk)
        memory = target.memory_mib or _memory_for(base, with_disk=users_disk)
        machine = Machine(
            "tcg", memory, target.cpus or _GUEST_CPUS, f"{ours} {target.kernel_args}", arch=base.config.arch
        )
        setting = "tcg" if machine.arch.is_foreign else accelerator.AcceleratorSettings.load().accel
        machine = replace(
            machine,
            first_args=arguments.ignored_built_in(base.config.options),
            accelerator=await accelerator.choose(setting, self.storage.root, partial(self._kvm_works, machine, base)),
            root_device=root.root_device if isinstance(root, Disk) else built_in.ROOT_DEVICE,
        )
        delay = arguments.watchdog_delay(base.config.options, machine.kernel_args)
        return base, Setup(machine, files, root, self._guest_slots, delay)

    async def _kvm_works(self, machine: Machine, base: Base) -> bool | None:
        async with self.storage.scratch() as folder:
            return await accelerator.kvm_works(machine, base.image, folder)


def _memory_for(base: Base, *, with_disk: bool) -> int:
    """In MiB. A larger kernel has more to set up, and its boot header says how large it is once unpacked."""
    with base.image.open("rb") as file:
        (unpacked,) = struct.unpack_from("<I", file.read(4096), base.config.arch.size_in_image)
    # KMSAN keeps two of every three pages for itself.
    least = 2048 if base.config.options.get("KMSAN") == "y" else 1024 if with_disk else 512
    return max(least, 512 * math.ceil(8 * unpacked / (512 << 20)))
