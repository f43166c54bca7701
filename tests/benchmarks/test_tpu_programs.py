"""At full size, both papers' programs lower for a TPU slice of 64 chips."""

import jax
import numpy as np
import pytest
from flax import nnx
from jax.sharding import AbstractDevice, AbstractMesh, AxisType, NamedSharding, PartitionSpec

from benchmarks.meshes import Case, abstract_step, bytes_sent
from benchmarks.pair_workload import PairWorkload
from benchmarks.planet_training import planet_training
from benchmarks.transsent_training import marker_training, transsent_training
from benchmarks.workload import Workload
from nlg_jax.decoding import sampler
from nlg_jax.training.mesh import AXES, make_mesh
from planet_jax.config import default_config
from planet_jax.decoder import PlanetDecoder, SentenceLogits, Sources

CHIP = AbstractDevice(device_kind="TPU v5 lite", num_cores=1, platform="tpu")
MESH = AbstractMesh((4, 8, 2), AXES, (AxisType.Auto,) * 3, abstract_device=CHIP)


@pytest.fixture(scope="module")
def texts():
    return Workload.make(None, tiny=False)


@pytest.fixture(scope="module")
def pairs():
    return PairWorkload.make(None, tiny=False)


@pytest.fixture
def tpu():
    with jax.sharding.use_abstract_mesh(MESH):
        yield


def check_export(function, *arguments):
    exported = jax.export.export(function, platforms=["tpu"])(*arguments)
    assert (exported.nr_devices, exported.platforms) == (64, ("tpu",))
    assert "xbf16>" in exported.mlir_module() and "LayoutConstraint" not in exported.mlir_module()


@pytest.mark.parametrize("name", ["planet", "marker", "transsent"])
def test_train_steps(texts, pairs, tpu, name):
    if name == "planet":
        training = planet_training(texts, name, 8)
    else:
        training = {"marker": marker_training, "transsent": transsent_training}[name](pairs)
    step, arguments = abstract_step(training, MESH, Case(name, (4, 8, 2), 256))
    check_export(step, *arguments)


@pytest.mark.parametrize("name", ["planet", "transsent"])
def test_samplers(texts, pairs, tpu, name):
    """As in a run, each chip samples its own rows with its own copy of the model."""
    rows = 64 * 8
    if name == "planet":
        model = nnx.eval_shape(lambda: texts.planet(default_config(), "bfloat16", nnx.Rngs(0)))
        rule = jax.eval_shape(lambda: SentenceLogits.of(texts.vocabulary, model.bart.tokens.bias.shape[0]))
        decoder, inputs = PlanetDecoder(model, rule), Sources(np.zeros((rows, 256), np.int32), 1024, 32)
    else:
        decoder = nnx.eval_shape(lambda: pairs.transsent("bfloat16", nnx.Rngs(0))).decoder
        inputs = np.zeros((rows, 768), np.float32)
    sampling, each_chip = sampler.Sampling((0,), 2, 10, 0.9, 0, 150), PartitionSpec(AXES)

    @jax.jit
    @jax.shard_map(in_specs=(PartitionSpec(), each_chip, each_chip), out_specs=each_chip, check_vma=False)
    def sample(decoder, inputs, draws):
        return sampler._run(decoder, sampler._start(decoder, inputs, draws, 8, sampling), 0, sampling).tokens

    draws = jax.ShapeDtypeStruct((rows, sampling.length), np.float32, sharding=NamedSharding(MESH, each_chip))
    check_export(sample, decoder, inputs, draws)


def test_traffic_is_read_from_a_compiled_program():
    @jax.jit
    @jax.shard_map(
        mesh=make_mesh({"data": 4, "fsdp": 2}, 8),
        in_specs=PartitionSpec("data"),
        out_specs=PartitionSpec("data"),
        check_vma=False,
    )
    def three_sums(x):
        return jax.lax.fori_loop(0, 3, lambda _, x: jax.lax.psum(jax.numpy.sin(x), "data"), x)

    program = three_sums.lower(np.ones((4, 100), np.float32)).compile().as_text()
    assert bytes_sent(program) == 3 * 400 * 2 * 3 / 4
