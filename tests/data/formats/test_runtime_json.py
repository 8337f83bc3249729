import base64
import io
import json
import sys
import tracemalloc
import zlib
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ibm_quantum_schemas.common import CompressedTensorModel, TensorModel
from qiskit.primitives import BitArray, DataBin, PrimitiveResult, SamplerPubResult
from qiskit_ibm_runtime import RuntimeEncoder
from qiskit_ibm_runtime.decoders.defaults import DEFAULT_DECODERS

from calib_hw.data.formats import runtime_json
from calib_hw.data.formats.runtime_json import decode_result
from calib_hw.errors import InputError

RANDOM = np.random.default_rng(0)
ARRAY = BitArray.from_bool_array(RANDOM.random((3, 20, 11)) < 0.3)


def sampler_document(pubs=1, **fields):
    pub = SamplerPubResult(DataBin(**(fields or {"c": ARRAY}), shape=(3,)))
    return json.loads(json.dumps(PrimitiveResult([pub] * pubs), cls=RuntimeEncoder))


def array_in(document):
    pub = document["__value__"]["pub_results"][0]["__value__"]
    return pub["data"]["__value__"]["fields"]["c"]["__value__"]["array"]


def executor_document(version="v2.0", twirling=False):
    model = CompressedTensorModel if version == "v2.0" else TensorModel
    shapes = {"c": (4, 3, 5, 11), "measurement_flips.c": (4, 3, 1, 11)} if twirling else {"c": (3, 21, 11)}
    results = {
        name: model.from_numpy(RANDOM.random(shape) < 0.4).model_dump() for name, shape in shapes.items()
    }
    processor = {
        "version": "v0.1",
        "twirling": twirling,
        "meas_type": "classified",
        "shots": 5,
        "options": {},
    }
    chunk = {"start": "2026-06-02T21:35:55", "stop": "2026-06-02T21:36:00", "parts": []}
    return {
        "schema_version": version,
        "data": [{"results": results, "metadata": {}}],
        "metadata": {"chunk_timing": [chunk]},
        "passthrough_data": {"post_processor": processor},
        "semantic_role": "sampler_v2",
    }


def deflated(raw):
    return base64.b64encode(zlib.compress(raw)).decode()


def test_reads_what_the_client_encodes():
    [pub] = decode_result(sampler_document()).pubs
    assert pub["c"].bits == 11
    np.testing.assert_array_equal(pub["c"].packed, ARRAY.array)


@pytest.mark.parametrize("version", ["v1.0", "v2.0"])
@pytest.mark.parametrize("twirling", [False, True])
def test_executor_results_agree_with_the_clients_decoders(version, twirling):
    document = executor_document(version, twirling)
    raw, sampler = DEFAULT_DECODERS["executor"][:2]
    expected = sampler.decode(raw.decode(json.dumps(document)))[0].data.c
    result = decode_result(document)
    assert list(result.pubs[0]) == ["c"]
    np.testing.assert_array_equal(result.pubs[0]["c"].packed, expected.array)
    assert result.time == datetime(2026, 6, 2, 21, 35, 55, tzinfo=UTC)


def test_a_long_tensor_is_repacked_across_blocks():
    bits = RANDOM.random((60_001, 157)) < 0.5
    document = executor_document()
    document["data"][0]["results"]["c"] = CompressedTensorModel.from_numpy(bits).model_dump()
    expected = BitArray.from_bool_array(bits, order="little").array
    np.testing.assert_array_equal(decode_result(document).pubs[0]["c"].packed[0], expected)


def test_a_module_that_a_document_names_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "named_in_result.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    document = sampler_document()
    document["__value__"]["metadata"] = {
        "__type__": "settings",
        "__module__": "named_in_result",
        "__class__": "Anything",
        "__value__": {},
    }
    assert len(decode_result(document).pubs) == 1
    assert "named_in_result" not in sys.modules


def test_pickled_arrays_are_refused():
    buffer, document = io.BytesIO(), sampler_document()
    np.save(buffer, np.array([{}], dtype=object), allow_pickle=True)
    array_in(document)["__value__"] = deflated(buffer.getvalue())
    with pytest.raises(InputError, match="stored as object"):
        decode_result(document)


def test_compressed_arrays_inflate_no_further_than_the_limit(monkeypatch):
    monkeypatch.setattr(runtime_json, "MAX_BYTES", 10**6)
    large, sampler, executor = deflated(bytes(30 * 10**6)), sampler_document(), executor_document()
    array_in(sampler)["__value__"] = executor["data"][0]["results"]["c"]["data"] = large
    for document in (sampler, executor):
        tracemalloc.start()
        with pytest.raises(InputError, match="exceed the limit of 1 MB"):
            decode_result(document)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 5 * 10**6


def test_limits_hold_for_all_pubs_together(monkeypatch):
    monkeypatch.setattr(runtime_json, "MAX_SHOTS", 100)
    decode_result(sampler_document())
    with pytest.raises(InputError, match="limit of 100 shots"):
        decode_result(sampler_document(pubs=2))


def test_expectation_values_are_refused():
    with pytest.raises(InputError, match="PUB 0 holds no measured bits"):
        decode_result(sampler_document(evs=np.zeros(3)))


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@settings(max_examples=300)
@given(st.booleans(), st.data())
def test_a_damaged_document_is_read_or_refused_in_one_line(executor, data):
    document = json.loads(json.dumps(executor_document(twirling=True) if executor else sampler_document()))
    every = list(places(document))
    node, key = every[data.draw(st.integers(0, len(every) - 1))]
    node[key] = data.draw(
        st.sampled_from([None, -1, 0, 10**12, 1.5, "", "eJw=", [], {}, str(node[key])[:-8]])
    )
    try:
        for pub in decode_result(document).pubs:
            assert all(shots.tally().shots.all() for shots in pub.values())
    except InputError as error:
        assert "\n" not in str(error)
