"""Arrays whose means do not leave out failed trials."""

from typing import Any

import xarray as xr


class UnskippingArray(xr.DataArray):
    """A DataArray in which a NaN reaches every mean, median and sum, unless `skipna=True`."""

    __slots__ = ()

    def reduce(self, *arguments: Any, **options: Any) -> Any:
        if options.get("skipna", False) is None:
            options["skipna"] = False
        return super().reduce(*arguments, **options)

    def quantile(self, *arguments: Any, skipna: bool | None = False, **options: Any) -> Any:
        return super().quantile(*arguments, skipna=skipna, **options)
