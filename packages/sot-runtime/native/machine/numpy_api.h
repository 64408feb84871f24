// NumPy's C API, with one function table shared by the module's files. module.cpp imports it.
#pragma once

#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL sot_machine_array_api
#define PY_UFUNC_UNIQUE_SYMBOL sot_machine_ufunc_api
#ifndef SOT_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#define NO_IMPORT_UFUNC
#endif

#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>
#include <numpy/ufuncobject.h>

// Filled on import, since a confined thread may not touch a dtype's reference count.
inline const PyArray_ArrFuncs *functions_by_type[NPY_NTYPES_LEGACY];
inline const PyArray_ArrFuncs *functions_of(int64_t typenum) { return functions_by_type[typenum]; }
