"""Why this machine cannot build and run a bug. With a server, others build, and nothing is known of them here."""

from pathlib import Path

from kfc import health
from kfc.session import is_embedded
from kfc_bus.service import Blobs
from kfc_schemas.bench import BenchBug
from kfc_schemas.errors import InfrastructureError
from kfc_schemas.spec import KernelTarget, Target
from kfc_validator.kernel import fitness
from kfc_validator.kernel.build.sources import Sources
from kfc_workspace.trees import TreeStore


def lack(target: Target | None) -> str | None:
    """What every job of this kind needs. None stands for a kernel."""
    try:
        health.require(health.local_requirements(target))
    except InfrastructureError as error:
        return str(error)
    return None


def kernel_obstacle(
    *,
    title: str | None,
    build_image: str | None = None,
    compiler: str | None = None,
    config: bytes | None = None,
    reproducer: bytes | None = None,
    version: tuple[int, ...] | None = None,
) -> str | None:
    if not is_embedded():
        return None
    # The image's compilers build the kernel, but this machine's build the reproducer.
    if build_image:
        return fitness.obstacle(reproducer=reproducer)
    return fitness.obstacle(title=title, compiler=compiler, config=config, reproducer=reproducer, version=version)


async def obstacle_to(bug: BenchBug, blobs: Blobs, cache: Path) -> str | None:
    """Once its config, reproducer and tree are at hand."""
    target = bug.target
    if not isinstance(target, KernelTarget):
        return None
    tree = TreeStore(cache).find(bug.source.tree_id)
    return kernel_obstacle(
        title=bug.title,
        build_image=target.build_image,
        compiler=target.compiler,
        config=await blobs.get(target.config),
        reproducer=await blobs.get(target.repro) if target.repro and not target.syz else None,
        version=Sources(tree.path).version if tree else None,
    )
