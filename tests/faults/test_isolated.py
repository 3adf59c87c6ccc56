"""Workers in their own network namespaces and directories, with a real S3 server between them.

Run it with scripts/test-isolated, which puts the whole test in a network of its own.
"""

import gc
import json
import os
import socket
import subprocess
from contextlib import ExitStack

import fsspec
import pandas as pd
import pytest
import xarray as xr

import xshrink as xs
from tests.faults.processes import Cluster, process, wait_until
from tests.support import assert_close, correlated

pytestmark = pytest.mark.skipif("XSHRINK_ISOLATED" not in os.environ, reason="needs root: run scripts/test-isolated")
HUB = "10.77.0.1"


def shell(command):
    subprocess.run(command, shell=True, check=True)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HUB, port)) == 0


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """A path at which the client and each worker see different directories."""
    return tmp_path_factory.mktemp("private")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, private):
    folder = tmp_path_factory.mktemp("cluster")
    shell(f"ip link add hub type bridge && ip address add {HUB}/24 dev hub && ip link set hub up")
    keys = {"accessKey": os.environ["AWS_ACCESS_KEY_ID"], "secretKey": os.environ["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "List", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    weed = f"weed server -ip={HUB} -dir={folder} -master.volumeSizeLimitMB=64 -volume.max=50 -s3 -s3.config=s3.json"
    with ExitStack() as stack:
        stack.enter_context(process([*weed.split(), "-master.telemetry=false"], folder / "weed.log", cwd=folder))
        started = stack.enter_context(Cluster(folder, HUB))
        for k in (2, 3):
            shell(
                f"ip netns add w{k} && ip link add v{k} type veth peer name eth0 netns w{k} && "
                f"ip link set v{k} master hub up && ip -n w{k} address add 10.77.0.{k}/24 dev eth0 && "
                f"ip -n w{k} link set eth0 up && ip -n w{k} link set lo up"
            )
            hide = ["sh", "-c", f'mount -t tmpfs none {private} && exec "$@"', "sh"]
            started.add_worker(host=f"10.77.0.{k}", prefix=["ip", "netns", "exec", f"w{k}", *hide])
        wait_until(lambda: listening(8333))
        fsspec.filesystem("s3").mkdir("bucket")
        yield started


def test_stores_scratch_and_checkpoints_work_on_s3(cluster):
    x = xs.simulate(300, 120)
    wanted = xs.partial_correlation_network(x).edges, xs.shrink_covariance(x).precision().to_xarray().values
    options = {"memory": "400kB", "scratch": "s3://bucket/scratch", "checkpoint": "s3://bucket/kept"}
    with cluster.connect(), xs.set_options(**options):
        xs.save(x * 0, "s3://bucket/x.zarr")
        xs.save(x.chunk(sample=40), "s3://bucket/x.zarr", overwrite=True)
        covariance = xs.shrink_covariance(xs.load("s3://bucket/x.zarr"))
        xs.save(xs.partial_correlation_network(covariance), "s3://bucket/network.zarr")
        xs.save(covariance.precision(), "s3://bucket/precision.zarr")
        assert_close(xs.load("s3://bucket/precision.zarr").to_xarray(), wanted[1])
        assert_close(xr.open_zarr("s3://bucket/x.zarr")["expression"], x)
    pd.testing.assert_frame_equal(xs.load("s3://bucket/network.zarr").edges, wanted[0])
    s3 = fsspec.filesystem("s3")
    s3.invalidate_cache()
    assert s3.find("bucket/scratch")
    del covariance
    gc.collect()
    s3.invalidate_cache()
    tops = {name.split("/")[1] for name in s3.find("bucket")}
    assert tops == {"kept", "network.zarr", "precision.zarr", "x.zarr"}


def test_a_job_that_fits_the_workers_needs_no_shared_disk(cluster, private):
    x = xs.simulate(1500, 100)
    wanted = xs.partial_correlation_network(x).edges
    with cluster.connect(), xs.set_options(scratch=private):
        pd.testing.assert_frame_equal(xs.partial_correlation_network(x).edges, wanted)


def test_a_path_that_workers_cannot_see_is_an_error(cluster, private):
    x = xs.simulate(300, 120)
    xs.save(x, private / "x.zarr")
    with cluster.connect():
        with pytest.raises(OSError, match="cannot see it"):
            xs.shrink_variance(xs.load(private / "x.zarr")).compute()
        with pytest.raises(OSError, match="cannot see it"):
            xs.save(x, private / "copy.zarr")
        with xs.set_options(memory="400kB", scratch=private), pytest.raises(OSError, match="cannot see the scratch"):
            xs.partial_correlation_network(x)
    assert not (private / "copy.zarr").exists()


def test_a_full_disk_is_an_error_and_the_old_store_stays(tmp_path):
    shell(f"mount -t tmpfs -o size=1m none {tmp_path}")
    old = correlated(3, 4)
    xs.save(old, tmp_path / "x.zarr")
    for large in (xs.simulate(3000, 300), xs.shrink_covariance(xs.simulate(900, 9), shrinkage=0.1).correlation()):
        with pytest.raises(OSError, match="No space left"):
            xs.save(large, tmp_path / "x.zarr", overwrite=True)
        assert_close(xs.load(tmp_path / "x.zarr"), old)
    shell(f"umount {tmp_path}")
