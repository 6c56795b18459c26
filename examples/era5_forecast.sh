#!/usr/bin/env bash
# Forecast your own NetCDF file from the command line.
#
#   examples/era5_forecast.sh era5_t2m_uk_2019-03.nc [FOLDER]
#
# The file is one long series: hourly 2 m temperature in kelvin, 744 frames of 33 x 49 points.
# The model sees the first 24 days (frames 0 to 575) and is scored on the last seven.
set -euo pipefail

file=${1:?Give the path of an hourly NetCDF file with the variable t2m.}
folder=${2:-runs/era5}

jaxpde inspect "$file" --variable t2m

# A window of 24 frames shows the model one whole daily cycle.
jaxpde train "$file" --variable t2m --time :576 --window 24 --out "$folder/model"

# The first history is frames 552 to 575, so every frame that is scored lies in the last seven days.
jaxpde evaluate "$folder/model" "$file" --variable t2m --time 552: --period 24 --out "$folder/errors.csv"

# The day after the file ends, on its own coordinates.
jaxpde forecast "$folder/model" "$file" --variable t2m --frames 24 --out "$folder/next_day.nc" \
    --figure "$folder/next_day.gif"
