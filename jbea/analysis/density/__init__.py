"""Does a kernel keep the density that it declares?"""
