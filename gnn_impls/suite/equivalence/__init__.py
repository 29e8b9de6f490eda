"""Do all back ends give the same numbers?"""
