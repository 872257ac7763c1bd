"""Writes one synthetic table in every format, as other programs do, to tests/fixtures/tables.

It needs pandas, pyarrow, openpyxl, xarray and netCDF4.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xarray as xr

folder = Path(__file__).parent.parent / "fixtures" / "tables"
folder.mkdir(exist_ok=True)
random = np.random.default_rng(1)
days = pd.date_range("2021-01-01", periods=30).as_unit("ns")
index = pd.MultiIndex.from_product([["A", "Bé"], days], names=["site", "time"])
table = pd.DataFrame({"heat": random.normal(size=60).round(3).astype("float32")}, index)
table["value"] = (2 * table["heat"].astype(float) + random.normal(size=60)).round(2)
table.iloc[7, 0] = np.nan

flat = table.reset_index()
flat.to_csv(folder / "field.csv", index=False)
flat.to_parquet(folder / "field.parquet", compression="zstd", row_group_size=40)
pd.read_csv(folder / "field.csv", parse_dates=["time"]).to_excel(
    folder / "field.xlsx", index=False, startrow=1, startcol=1
)
table.to_xarray().to_netcdf(folder / "field.nc", encoding={"value": {"zlib": True}})
table.to_xarray().transpose().to_netcdf(folder / "classic.nc", format="NETCDF3_CLASSIC")
pq.write_table(
    pa.table({"value": pa.nulls(50_000_000, pa.int8())}),
    folder / "bomb.parquet",
    row_group_size=50_000_000,
    max_rows_per_page=50_000_000,
)
pd.DataFrame(
    {"question1": ["Why, then?", "How?"], "question2": ['A "b"', "=1+1"], "label": [1, 0]}
).to_parquet(folder / "pairs.parquet")

moments = pd.date_range("2021-03-01", periods=3, freq="MS", tz="Europe/Berlin")
kinds = pd.DataFrame({"time": moments, "value": [True, False, True], "list": [[1], [2], []]})
for unit in "QMD":
    kinds[unit] = moments.tz_localize(None).to_period(unit)
kinds.set_axis([7, 2, 5]).to_parquet(folder / "kinds.parquet")
with pd.ExcelWriter(folder / "merged.xlsx", engine="openpyxl") as book:
    pd.DataFrame({"Notes": ["synthetic"]}).to_excel(book, sheet_name="About")
    table.iloc[28:32, :0].assign(value=range(4)).to_excel(book, sheet_name="Data")
with pd.ExcelWriter(folder / "sheets.xlsx", engine="openpyxl") as book:
    for name, rows in flat.groupby("site"):
        rows.head(2).to_excel(book, sheet_name=name, index=False, startrow=1)
        book.sheets[name]["A1"] = f"Gauge {name}"
layers = {"value": ("time", [1.5, 2.5]), "sm": (("z", "time"), [[1, 2], [3, 4]])}
layers |= {"wet": ("time", [True, False]), "crop": ("time", ["rye", "oats"])}
xr.Dataset(layers, {"time": days[:2], "z": [5, 10]}).to_netcdf(folder / "layers.nc")
